# kubectl apply -f deploy/rayjob.yaml
# Needs the KubeRay operator, the image from deploy/Dockerfile in a registry that the cluster can reach, and
# a ReadWriteMany volume claim named beliefmesh-data that holds the input.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: beliefmesh
spec:
  entrypoint: >-
    beliefmesh propagate /data/edges --labels /data/labels.csv -o /data/beliefs.parquet
    --checkpoint /data/checkpoint --address auto
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # a new attempt goes on from the checkpoint
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: beliefmesh:0.1.0
              resources:
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts: &mounts
                - {name: data, mountPath: /data}
          volumes: &volumes
            - name: data
              persistentVolumeClaim: {claimName: beliefmesh-data}
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: beliefmesh:0.1.0
                resources:
                  limits: {cpu: "8", memory: 32Gi}
                volumeMounts: *mounts
            volumes: *volumes
