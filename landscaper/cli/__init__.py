"""The command line, a module per command. It talks to the API server and never deploys."""
