# Three Kubernetes versions for Magnum, on the lab that `hack/lab up` starts. A real cloud needs a real image.
apiVersion: v1
metadata:
  name: catalog
platform:
  openstack:
    cloud: lab
    externalNetwork: external
    clusterTemplates:
      defaults:
        image: blank
        flavor: m1.medium
        masterFlavor: m1.medium
        dockerVolumeSize: 20
        labels:
          monitoring_enabled: true
          auto_scaling_enabled: true
          min_node_count: 1
          max_node_count: 5
          auto_healing_enabled: true
          auto_healing_controller: magnum-auto-healer
          cinder_csi_enabled: true
      templates:
        k8s-1.32:
          labels: {kube_tag: v1.32.0, cloud_provider_tag: v1.32.0}
        k8s-1.33:
          labels: {kube_tag: v1.33.0, cloud_provider_tag: v1.33.0}
        k8s-1.34:
          flavor: m1.large
          labels: {kube_tag: v1.34.0, cloud_provider_tag: v1.34.0, max_node_count: 10}
