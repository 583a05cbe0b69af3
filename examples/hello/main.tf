# Needs no provider and no cloud account.
variable "greeting" {
  type = string
}

resource "terraform_data" "hello" {
  input = var.greeting
}

output "greeting" {
  value = terraform_data.hello.output
}
