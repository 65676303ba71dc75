# Scales deployment.yaml on the backlog, which Prometheus reads from the dashboard's /metrics.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop-jobs
spec:
  scaleTargetRef:
    name: shop-jobs
  # With no process, nothing would queue scheduled jobs, retries or cron's ticks.
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Waiting jobs of every priority, other than paused ones, and running jobs. `max` is for a dashboard with replicas.
        query: (sum(max by (queue) (robin_queue_size unless robin_queue_paused == 1)) or vector(0)) + max(robin_busy)
        # For each pod.
        threshold: "100"
