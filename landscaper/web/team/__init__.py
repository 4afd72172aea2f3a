"""The web view for a whole team, behind `landscaper ui-server`.

`sign_in` sends a browser to the OpenID `provider`, and `sessions` keeps what the provider has said in a
Secret, where all replicas find it. `people` turns those claims into a Kubernetes user with groups. `viewers`
asks the API server what that person may list, which limits what they see of the one shared cache. Every other
read and every action impersonates them. Claims and rights are both renewed while a page is open, and neither
is used once it is a minute old.
"""
