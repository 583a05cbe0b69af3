variable "vpc" {}

locals {
  version        = "15"
  retention_days = 7
}

module "postgres" {
  source   = "../modules/postgres"
  release  = local.version
  replicas = 3
}

resource "terraform_data" "backup_policy" {
  input = { schedule = "0 3 * * *", retention_days = local.retention_days, vpc = var.vpc }
}

resource "terraform_data" "bastion" {
  input = { user_data = base64encode("#!/bin/sh\napt-get update\napt-get install postgresql-client-${local.version}\n") }
}

output "version" {
  value = local.version
}
