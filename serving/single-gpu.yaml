# One machine: the verifier, the aligners and two models share its GPU, or its CPUs if it has none.
#   serve deploy serving/single-gpu.yaml
proxy_location: HeadOnly
http_options: {host: 127.0.0.1, port: 8000}
controller_options: # by default, a proxy that takes 15 s to start is killed
  runtime_env: {env_vars: {RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S: "60"}}
applications:
  - name: argalign
    import_path: argalign_ray.service.deploy:application
    args: # the settings of `argalign serve`
      models: # replace with absolute paths of your models; these two need no training
        t5: google-t5/t5-small
        irac: "retrieval:sample:"
