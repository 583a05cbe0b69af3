# `make demo-ui` runs this repository. It needs no provider, and creates nothing real.
locals {
  cidr = "10.0.0.0/16"
}

resource "terraform_data" "vpc" {
  input = { name = "main", cidr = local.cidr }
}

resource "terraform_data" "subnet" {
  for_each = { a = 0, b = 1, c = 2 }
  input    = { zone = each.key, cidr = cidrsubnet(local.cidr, 8, each.value) }
}

output "vpc" {
  value = "vpc-main"
}

output "subnets" {
  value = { for zone, subnet in terraform_data.subnet : zone => subnet.input.cidr }
}

output "vpn_key" {
  value     = sha256(terraform_data.vpc.id)
  sensitive = true
}
