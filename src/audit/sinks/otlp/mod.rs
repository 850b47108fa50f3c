//! `--otlp`: exports spans over OTLP/HTTP from a thread of its own. What the collector does not take is dropped and
//! counted, so that it never delays a call.

mod encoding;
mod settings;
mod span;

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use flate2::write::GzEncoder;
use mcpwire_http::Poster;
use mcpwire_transports::timer::within;
use smol::channel::{Receiver, Sender};

pub use self::settings::Settings;
use self::span::{Span, Spans, random};
use super::{Batch, Sink};
use crate::audit::line::counted;

/// How long the end of a session waits for its last spans.
const EXIT_GRACE: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);

pub struct Otlp {
    spans: Spans,
    /// Taken at the end of the session.
    queue: Option<Sender<Span>>,
    /// How many spans were made, and how many the collector took.
    made: u64,
    exported: Arc<AtomicU64>,
    /// Why the exporter has started to fail. It is closed when the exporter ends.
    failures: mpsc::Receiver<String>,
    host: String,
}

struct Exporter {
    poster: Poster,
    settings: Settings,
    queue: Receiver<Span>,
}

impl Otlp {
    pub fn start(settings: Settings) -> io::Result<Self> {
        let ((sender, queue), (report, failures)) =
            (smol::channel::bounded(settings.queue_size), mpsc::sync_channel(1));
        let (spans, host) = (Spans::new(settings.sampler), settings.address.host().to_owned());
        let exported = Arc::<AtomicU64>::default();
        let taken = exported.clone();
        thread::Builder::new().name("otlp".into()).spawn(move || {
            let poster = Poster::new(settings.address.clone(), settings.connector.clone());
            mcpwire_runtime_smol::block_on(Exporter { poster, settings, queue }.run(&taken, report));
        })?;
        Ok(Self { spans, queue: Some(sender), made: 0, exported, failures, host })
    }
}

impl Sink for Otlp {
    fn may_drop(&self) -> bool {
        true
    }

    fn write(&mut self, batch: &Batch<'_>) -> Result<(), String> {
        let Some(queue) = &self.queue else { return Ok(()) };
        for span in batch.entries.iter().filter_map(|entry| self.spans.take(batch.session, entry)) {
            self.made += 1;
            // One that does not fit is never counted as exported.
            let _ = queue.try_send(span);
        }
        let host = &self.host;
        if !batch.is_last {
            let failure = self.failures.try_recv();
            return failure
                .map_or(Ok(()), |cause| Err(format!("spans for {host} are being dropped: {cause}")));
        }
        self.queue = None;
        let deadline = Instant::now() + EXIT_GRACE;
        let late = std::iter::from_fn(|| {
            self.failures.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
        });
        let cause = late.last().map(|cause| format!(": {cause}")).unwrap_or_default();
        let all = self.made + self.spans.dropped;
        match all - self.exported.load(Ordering::Relaxed) {
            0 => Ok(()),
            dropped => {
                Err(format!("dropped {dropped} of {} for {host}{cause}", counted(all.cast_signed(), "span")))
            }
        }
    }

    /// The parent may stand anywhere in a request.
    fn largest_request(&self) -> usize {
        usize::MAX
    }
}

impl Exporter {
    async fn run(self, exported: &AtomicU64, report: mpsc::SyncSender<String>) {
        let mut has_failed = false;
        while let Ok(first) = self.queue.recv().await {
            let mut batch = vec![first];
            within(self.settings.delay, async {
                while batch.len() < self.settings.batch_size
                    && let Ok(span) = self.queue.recv().await
                {
                    batch.push(span);
                }
            })
            .await;
            let sent = within(self.settings.timeout, self.send(&batch)).await;
            let sent = sent.unwrap_or_else(|| Err("it did not answer in time".into()));
            let is_news = !std::mem::replace(&mut has_failed, sent.is_err());
            match sent {
                Ok(rejected) => {
                    exported.fetch_add((batch.len() as u64).saturating_sub(rejected), Ordering::Relaxed);
                }
                // If the channel is full, a warning is already waiting.
                Err(cause) if is_news => drop(report.try_send(cause)),
                Err(_) => {}
            }
        }
    }

    /// Gives how many spans the collector rejected. It is tried again only where OTLP allows that.
    async fn send(&self, batch: &[Span]) -> Result<u64, String> {
        let Settings { is_json, is_gzip, timeout, ref resource, .. } = self.settings;
        let request = encoding::request(resource, batch);
        let (kind, body) = match is_json {
            true => ("application/json", request.to_json().to_string().into_bytes()),
            false => ("application/x-protobuf", request.to_protobuf()),
        };
        let body = if is_gzip { gzip(&body).map_err(|error| error.to_string())? } else { body };
        let (began, mut backoff) = (Instant::now(), FIRST_BACKOFF);
        loop {
            let (cause, asked) = match self.poster.post(kind, is_gzip.then_some("gzip"), body.clone()).await {
                Ok(reply) if (200..300).contains(&reply.status) => {
                    return Ok(encoding::rejected(&reply.body, is_json));
                }
                Ok(reply) => {
                    let cause = format!("it answered with HTTP status {}", reply.status);
                    if !matches!(reply.status, 429 | 502 | 503 | 504) {
                        return Err(cause);
                    }
                    (cause, reply.retry_after)
                }
                Err(error) => (error.to_string(), None),
            };
            let jittered = backoff.mul_f64(0.5 + f64::from(random::<1>()[0]) / 255.0);
            let wait = asked.map_or(jittered, |asked| asked.max(FIRST_BACKOFF));
            if self.queue.is_closed() || began.elapsed().saturating_add(wait) >= timeout {
                return Err(cause);
            }
            smol::Timer::after(wait).await;
            backoff *= 2;
        }
    }
}

fn gzip(body: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(body)?;
    encoder.finish()
}
