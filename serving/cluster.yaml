# A GPU cluster. Every node needs ARGALIGN_API_KEY in its environment, or all requests are rejected.
#   serve deploy serving/cluster.yaml --address http://HEAD:8265
proxy_location: EveryNode
http_options: {host: 0.0.0.0, port: 8000}
controller_options: # by default, a proxy that takes 15 s to start is killed
  runtime_env: {env_vars: {RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S: "60"}}
applications:
  - name: argalign
    import_path: argalign_ray.service.deploy:application
    args: # the settings of `argalign serve`
      models:
        t5: /shared/models/t5-large
        irac: /shared/models/irac
      gpu_share: 0.16 # up to six models per GPU
      max_replicas: 4
      max_waiting: 2048
    deployments:
      - {name: http, num_replicas: 2}
