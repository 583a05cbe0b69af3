variable "release" {}
variable "replicas" {}

resource "terraform_data" "primary" {
  triggers_replace = "postgres-${var.release}"
  input            = { class = "large", storage_gb = 500 }
}

resource "terraform_data" "replica" {
  count = var.replicas
  input = { class = "medium", release = var.release }
}

resource "terraform_data" "parameters" {
  for_each = toset(["postgres${var.release}"])
  input    = { max_connections = 400 }
}
