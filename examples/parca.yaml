# Parca: scrapes `heapsamp serve`.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: my-service
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:6060"]
    profiling_config:
      # The other four are on by default, and only Go programs have them.
      pprof_config:
        memory: {enabled: true, path: /debug/pprof/allocs}
        process_cpu: {enabled: false}
        goroutine: {enabled: false}
        block: {enabled: false}
        mutex: {enabled: false}
