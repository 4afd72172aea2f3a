apiVersion: v2
name: landscaper
description: Landscaper for Python, with its webhook and deployers
version: 0.8.0
kubeVersion: ">=1.32.0-0"
