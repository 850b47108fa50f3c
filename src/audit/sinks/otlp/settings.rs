//! The standard `OTEL_*` variables.

use std::time::Duration;

use anyhow::{Context, bail};
use mcpwire_http::Address;
use mcpwire_transports::Connector;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::proxy::ProxyFlags;

const TRACES_PATH: &str = "/v1/traces";

pub struct Settings {
    pub address: Address,
    pub connector: Connector,
    pub is_json: bool,
    pub is_gzip: bool,
    /// For one batch, with its retries.
    pub timeout: Duration,
    /// How long a span may wait for others to fill its batch.
    pub delay: Duration,
    pub queue_size: usize,
    pub batch_size: usize,
    pub resource: Vec<(String, String)>,
    pub sampler: Sampler,
}

#[derive(Clone, Copy)]
pub struct Sampler {
    /// Whether a parent's decision holds.
    pub follows_parent: bool,
    /// The share of other traces that is kept.
    pub ratio: f64,
}

impl Settings {
    /// The settings for `--otlp url`, or `None` if the variables turn tracing off.
    pub fn read(url: &str) -> anyhow::Result<Option<Self>> {
        if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let is_json = match exporter("PROTOCOL").map(|name| name.to_ascii_lowercase()).as_deref() {
            None | Some("http/protobuf") => false,
            Some("http/json") => true,
            Some(_) => bail!(
                "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json; a collector takes those on port 4318"
            ),
        };
        let is_gzip = match exporter("COMPRESSION").map(|name| name.to_ascii_lowercase()).as_deref() {
            None | Some("none") => false,
            Some("gzip") => true,
            Some(_) => bail!("OTEL_EXPORTER_OTLP_COMPRESSION must be gzip or none"),
        };
        let mut resource = pairs(variable("OTEL_RESOURCE_ATTRIBUTES"), "OTEL_RESOURCE_ATTRIBUTES")?;
        let named = resource.extract_if(.., |(key, _)| key == "service.name").last().map(|(_, name)| name);
        resource.push((
            "service.name".into(),
            variable("OTEL_SERVICE_NAME").or(named).unwrap_or("mcpwire".into()),
        ));
        let size = |name, default| {
            Ok::<_, anyhow::Error>(number(variable(name), name, default)?.clamp(1, 1 << 20) as usize)
        };
        let timeout = number(exporter("TIMEOUT"), "OTEL_EXPORTER_OTLP_TIMEOUT", 10_000)?;
        Ok(Some(Self {
            address: Address::new(
                &endpoint(url)?,
                &pairs(exporter("HEADERS"), "OTEL_EXPORTER_OTLP_HEADERS")?,
            )?,
            connector: ProxyFlags {
                ca_file: exporter("CERTIFICATE").map(Into::into),
                ..ProxyFlags::default()
            }
            .resolve()?,
            is_json,
            is_gzip,
            // Zero means no limit.
            timeout: Duration::from_millis(if timeout == 0 { u32::MAX } else { timeout }.into()),
            delay: Duration::from_millis(
                number(variable("OTEL_BSP_SCHEDULE_DELAY"), "OTEL_BSP_SCHEDULE_DELAY", 5000)?.into(),
            ),
            queue_size: size("OTEL_BSP_MAX_QUEUE_SIZE", 2048)?,
            batch_size: size("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)?,
            resource,
            sampler: sampler()?,
        }))
    }
}

/// Where spans go. Only the endpoint for traces alone is taken as it stands.
fn endpoint(flag: &str) -> anyhow::Result<String> {
    let base = match flag.trim() {
        "env" => match variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
            Some(exact) => return Ok(exact),
            None => {
                variable("OTEL_EXPORTER_OTLP_ENDPOINT").context("OTEL_EXPORTER_OTLP_ENDPOINT is not set")?
            }
        },
        given => given.into(),
    };
    let url = Url::parse(&base).ok().filter(|_| Address::is_url(&base));
    let mut url = url.context("expected a collector's URL, such as http://localhost:4318")?;
    url.set_path(&format!("{}{TRACES_PATH}", url.path().trim_end_matches('/').trim_end_matches(TRACES_PATH)));
    Ok(url.into())
}

fn sampler() -> anyhow::Result<Sampler> {
    let name = variable("OTEL_TRACES_SAMPLER").unwrap_or("parentbased_always_on".into()).to_ascii_lowercase();
    let root = name.trim_start_matches("parentbased_");
    let ratio = match root {
        "always_on" => 1.0,
        "always_off" => 0.0,
        "traceidratio" => (variable("OTEL_TRACES_SAMPLER_ARG").map_or(Some(1.0), |ratio| ratio.parse().ok()))
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .context("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1")?,
        _ => bail!(
            "OTEL_TRACES_SAMPLER must be always_on, always_off or traceidratio, each with or without parentbased_"
        ),
    };
    Ok(Sampler { follows_parent: root != name, ratio })
}

/// An empty variable counts as not set.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An exporter's setting. The one for traces comes before the general one.
fn exporter(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn number(value: Option<String>, name: &str, default: u32) -> anyhow::Result<u32> {
    value.map_or(Ok(default), |value| value.parse()).with_context(|| format!("{name} must be a whole number"))
}

/// Reads `key=value,key=value`, whose values are percent-encoded. The error quotes nothing, since one may be a key.
fn pairs(list: Option<String>, name: &str) -> anyhow::Result<Vec<(String, String)>> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let items = list.iter().flat_map(|list| list.split(',')).filter(|item| !item.trim().is_empty());
    let read: Option<_> =
        items.map(|item| item.split_once('=').map(|(key, value)| (decoded(key), decoded(value)))).collect();
    read.with_context(|| format!("{name} must be pairs such as key=value, with commas between"))
}
