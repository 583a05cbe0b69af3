variable "vpc" { default = "none" }
variable "release" { default = "v1" }
variable "deploy" { default = "true" }
variable "inventory" { default = null }

resource "terraform_data" "service" {
  input = { vpc = var.vpc, hosts = var.inventory == null ? "" : file(var.inventory) }
}

resource "terraform_data" "release" {
  for_each = toset(["v1", var.release])

  provisioner "local-exec" {
    command = var.deploy
  }
}
