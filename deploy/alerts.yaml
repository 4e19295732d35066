# Prometheus alert rules for Granary: name this file under rule_files. They expect
# the nodes to be scraped by a job called "granary". The metrics are described in
# docs/telemetry.md.
groups:
  - name: granary-nodes
    rules:
      - alert: GranaryNodeDown
        expr: up{job="granary"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          remedy: Read the node's log and start it again. If it is running, check the scraper's address and certificate.
      - alert: GranaryNoNodes
        # A node that leaves discovery has no series left to be down.
        expr: absent(up{job="granary"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus finds no node to scrape.
          remedy: Start the nodes again. If they are running, check the scrape job's discovery, and that its name is granary.
      - alert: GranaryNodeNotReady
        expr: granary_ready == 0 and granary_draining == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not serving."
          remedy: Its /readyz gives the reason. Restore its way to the store and to its peers, or restart it if it has lost a device.
      - alert: GranaryLeaseLost
        expr: increase(granary_lease_losses_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost its lease, and with it all state that was only in memory."
          remedy: Look for a pause of the process, a network fault or a store outage. Raise --lease if such pauses are normal here.
      - alert: GranaryLeaseRenewalsSlow
        expr: histogram_quantile(0.9, rate(granary_lease_renewal_duration_seconds_bucket[5m])) > granary_lease_term_seconds / 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over a third of its lease to renew it."
          remedy: Relieve the store or give it a faster disk, or raise --lease.
      - alert: GranaryLeaseRenewalsFailing
        expr: rate(granary_lease_renewal_failures_total[5m]) > 0.1 * rate(granary_lease_renewals_total[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails over a tenth of its renewals."
          remedy: The log line "cannot renew the lease" has the store's error. Check the store and the way to it.
      - alert: GranaryCertificateExpiring
        expr: granary_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within two weeks."
          remedy: Run the certs command again and copy the new tls.crt over the old. No restart is needed.

  - name: granary-work
    rules:
      - alert: GranaryMessagesFailing
        expr: >-
          sum by (job, kind, method) (rate(granary_message_failures_total[5m]))
          > 0.05 * sum by (job, kind, method) (rate(granary_messages_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the messages to {{ $labels.kind }}/{{ $labels.method }} fail."
          remedy: Read the errors in the callers' logs or in traces. A handler's own errors count, so leave out methods for which they are normal.
      - alert: GranaryMessagesSlow
        expr: histogram_quantile(0.99, sum by (job, kind, method, le) (rate(granary_message_duration_seconds_bucket{kind!~"[(].*"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred messages to {{ $labels.kind }}/{{ $labels.method }} takes over a second."
          remedy: If granary_backlog is high, spread the hot keys or add nodes. Otherwise trace or profile the handler.
      - alert: GranaryMailboxesFull
        expr: rate(granary_message_refusals_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps turning messages to {{ $labels.kind }} away."
          remedy: Senders are outrunning those grains. Spread the hot keys, speed up the handler or add nodes.
      - alert: GranaryCheckpointOverdue
        expr: granary_ring_checkpoint_age_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Ring {{ $labels.ring }} on {{ $labels.instance }} has not been able to write its log for over a minute."
          remedy: Check the store. The ring's replies wait meanwhile, and its producers once their replay buffers are full.
      - alert: GranaryRingFaulting
        expr: rate(granary_ring_faults_total[5m]) > 0.05 * rate(granary_ring_messages_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the messages to handler {{ $labels.handler }} on {{ $labels.instance }} fault."
          remedy: The ring faults command, or the ring's NextFault, gives the line and the cause of each.
      - alert: GranaryWatermarkStuck
        # A watermark that has not started has no series, and counts as stuck.
        expr: granary_ring_waiting_messages > 0 unless changes(granary_ring_watermark_timestamp_seconds[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Messages of ring {{ $labels.ring }}{{ $labels.handler }} on {{ $labels.instance }} wait for a watermark that does not move."
          remedy: One of its producers is dead or silent, or fewer than EventTime.Producers have started. Start it, or have it call AdvanceTime or Idle.
      - alert: GranaryStreamFailing
        expr: granary_stream_failing > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Ring {{ $labels.ring }} cannot read or write {{ $labels.url }} on {{ $labels.instance }}."
          remedy: The status command and the node's log say why. Mend that before the broker deletes records that the ring has yet to read.

  - name: granary-resources
    rules:
      - alert: GranaryDeviceOut
        expr: granary_device_placeable == 0 and ignoring (device) granary_draining == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Device {{ $labels.device }} on {{ $labels.instance }} is failing or lost."
          remedy: Run the doctor command on that machine, and restart the node.
      - alert: GranaryDeviceHot
        expr: granary_device_temperature_celsius > 85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Device {{ $labels.device }} on {{ $labels.instance }} is over 85 °C."
          remedy: Check its cooling, or lower its power limit.
      - alert: GranaryDeviceMemoryErrors
        expr: increase(granary_device_memory_errors_total{outcome="uncorrected"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Device {{ $labels.device }} on {{ $labels.instance }} has had a memory error that it could not correct."
          remedy: Drain the node, distrust its recent results, and have the card tested.
      - alert: GranaryMemoryPressure
        expr: granary_warnings{warning="memory_pressure"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is nearly out of memory."
          remedy: The status page and the log say which memory. Free buffers sooner, let idle grains be deactivated, or add nodes.
      - alert: GranaryLeak
        expr: granary_warnings{warning="leak"} > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Buffers or goroutines on {{ $labels.instance }} have grown for half an hour."
          remedy: The status page and the log name the line that made the most buffers. For goroutines, start the node with --pprof.
      - alert: GranaryKernelSlow
        expr: granary_kernel_slowdown_ratio >= 2
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Kernel {{ $labels.kernel }} on {{ $labels.instance }} takes at least twice its usual time."
          remedy: Look for other work on the device, for throttling by heat or power, and for a change in the data.
