apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Notification
metadata: {name: alerts}
spec:
  when: [Failed, Recovered, ApprovalNeeded]
  to: {type: webhook, secretRef: {name: alerts}}
