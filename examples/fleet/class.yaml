# A class for Cluster API's Docker provider.
apiVersion: landscaper.gardener.cloud/v1alpha1
kind: Installation
metadata: {name: docker-v1, namespace: default}
spec:
  blueprint: {path: "builtin:cluster-api/class"}
  imports:
    targets: [{name: management, target: management}]
  exports:
    data: [{name: class, dataRef: docker-v1}]
  values:
    spec:
      infrastructure:
        templateRef: {apiVersion: &docker infrastructure.cluster.x-k8s.io/v1beta2, kind: DockerClusterTemplate, name: docker-v1}
      controlPlane:
        templateRef:
          apiVersion: &control-plane controlplane.cluster.x-k8s.io/v1beta2
          kind: KubeadmControlPlaneTemplate
          name: docker-v1
        machineInfrastructure:
          templateRef: &machines {apiVersion: *docker, kind: DockerMachineTemplate, name: docker-v1}
      workers:
        machineDeployments:
        - class: worker
          bootstrap:
            templateRef: {apiVersion: &bootstrap bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: docker-v1}
          infrastructure: {templateRef: *machines}
    templates:
    - {apiVersion: *docker, kind: DockerClusterTemplate, metadata: {name: docker-v1}, spec: {template: {spec: {}}}}
    - {apiVersion: *docker, kind: DockerMachineTemplate, metadata: {name: docker-v1}, spec: {template: {spec: {}}}}
    - apiVersion: *control-plane
      kind: KubeadmControlPlaneTemplate
      metadata: {name: docker-v1}
      spec: {template: {spec: {kubeadmConfigSpec: {clusterConfiguration: {apiServer: {certSANs: [localhost]}}}}}}
    - apiVersion: *bootstrap
      kind: KubeadmConfigTemplate
      metadata: {name: docker-v1}
      spec: {template: {spec: {format: cloud-config}}}
