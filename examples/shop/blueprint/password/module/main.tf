terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }
}

variable "length" {
  type = number
}

resource "random_password" "database" {
  length  = var.length
  special = false
}

output "password" {
  value     = random_password.database.result
  sensitive = true
}
