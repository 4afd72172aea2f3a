apiVersion: v2
name: postgres
version: 1.0.0
appVersion: "17"
