resources:
- alerts.yaml
- ingress.yaml
- web.yaml
- web-token.yaml
- tenants/team-a.yaml
