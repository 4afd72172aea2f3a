password: ""
port: 5432
