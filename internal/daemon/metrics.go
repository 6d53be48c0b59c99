package daemon

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote"
)

// listen opens the port for metrics. It is called before mounting, so that a port in use
// leaves no mount to undo.
func listen(address string) (net.Listener, error) {
	if address == "" {
		return nil, nil //nolint:nilnil // metrics are off
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	return listener, nil
}

func (d *daemon) serveMetrics(listener net.Listener) {
	if listener == nil {
		return
	}
	d.Metrics = listener.Addr().String() // for ":0", this has the port that was chosen
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(d.collect),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second,
		ErrorLog: slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
	}
	go func() { d.log.Error("metrics are no longer served", "cause", server.Serve(listener)) }()
}

// collect sends the current metrics. They contain no paths or names, since anyone who can
// reach the port can read them.
func (d *daemon) collect(out chan<- prometheus.Metric) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	s, operations, stalled := d.status(), source.Counts{}, int64(0)
	var traffic remote.Traffic
	for _, each := range s.Sources {
		if each.Remote != nil {
			traffic = traffic.Plus(*each.Remote)
		}
		operations = operations.Plus(each.Files.Counts())
		if each.Stalled != nil {
			stalled++
		}
	}
	for _, m := range []struct {
		name  string
		kind  prometheus.ValueType
		value int64
		help  string
	}{
		{"served_bytes_total", counter, s.BytesServed, "Bytes given to the kernel."},
		{"reads_total", counter, s.Reads, "Read requests answered with data."},
		{"failed_requests_total", counter, s.FailedRequests, "Requests that met a damaged or changed source."},
		{"refreshes_total", counter, s.Refreshes, "Refreshes that succeeded."},
		{"open_files", gauge, int64(s.OpenFiles), "Files open in the mount."},
		{"directories", gauge, int64(s.Directories), "Directories that the kernel remembers."},
		{"cache_capacity_bytes", gauge, s.Cache.CapacityBytes, "The value of --cache-size."},
		{"cache_used_bytes", gauge, s.Cache.UsedBytes, "Bytes in the cache."},
		{"cache_hits_total", counter, s.Cache.Hits, "Loads that the cache saved."},
		{"cache_misses_total", counter, s.Cache.Misses, "Loads into the cache."},
		{"stalled_sources", gauge, stalled, "Sources that have not answered for a second or more."},
		{"source_opens_total", counter, operations.Opens, "Source files opened."},
		{"source_reads_total", counter, operations.Reads, "Reads of source files."},
		{"source_stats_total", counter, operations.Stats, "Source paths examined."},
		{"source_lists_total", counter, operations.Lists, "Source folders listed."},
		{"remote_requests_total", counter, traffic.Requests, "Requests sent to servers."},
		{"remote_fetched_bytes_total", counter, traffic.Bytes, "Bytes received from servers."},
		{"remote_retries_total", counter, traffic.Retries, "Requests that failed and were sent again."},
		{"remote_waits_total", counter, traffic.Waits, "Times that a server's quota was used up."},
		{"remote_waited_seconds_total", counter, int64(traffic.WaitedSeconds), "Time spent waiting for quotas."},
		{"disk_cache_read_bytes_total", counter, traffic.FromDisk, "Bytes that the disk cache has spared fetching."},
	} {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("shardfs_"+m.name, m.help, nil, nil), m.kind, float64(m.value))
	}
}
