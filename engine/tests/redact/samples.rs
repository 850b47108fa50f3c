//! The table of formats, against samples that are put together here as their issuers put them together. Nothing here
//! reads the table, so a slip in one of its shapes cannot also be in the sample.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use fastrand::Rng;
use mcpwire_engine::redact::MARKER;

use crate::{ALNUM, HEX, draw, redactor};

fn samples(seed: u64) -> Vec<(&'static str, String)> {
    let rng = std::cell::RefCell::new(Rng::with_seed(seed));
    let from = |alphabet: &str, length: usize| draw(&mut rng.borrow_mut(), alphabet, length);
    let bytes = |length: usize| (0..length).map(|_| rng.borrow_mut().u8(..)).collect::<Vec<u8>>();
    let (base62, hex, digits) =
        (|length| from(ALNUM, length), |length| from(HEX, length), |length| from("123456789", length));
    let base32 = |length| from("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", length);
    let url = |length| URL_SAFE_NO_PAD.encode(bytes(length));
    let uuid = || [8, 4, 4, 4, 12].map(hex).join("-");
    let json = |text: String| URL_SAFE_NO_PAD.encode(text);
    vec![
        ("anthropic-key", format!("sk-ant-api03-{}AA", url(69))),
        ("openai-key", format!("sk-proj-{}{}{}", url(54), STANDARD.encode("OpenAI"), url(55))),
        ("openrouter-key", format!("sk-or-v1-{}", hex(64))),
        ("huggingface-token", format!("hf_{}", from(&ALNUM[..52], 34))),
        ("groq-key", format!("gsk_{}WGdyb3FY{}", base62(20), base62(24))),
        ("github-token", format!("ghp_{}{}", base62(30), base62(6))),
        ("github-pat", format!("github_pat_11{}_{}", base32(20), base62(59))),
        ("gitlab-token", format!("glpat-{}", url(15))),
        ("npm-token", format!("npm_{}", base62(36))),
        (
            "pypi-token",
            format!(
                "pypi-{}",
                URL_SAFE_NO_PAD
                    .encode([b"\x02\x01\x08pypi.org\x02\x24", uuid().as_bytes(), &bytes(64)].concat())
            ),
        ),
        ("rubygems-key", format!("rubygems_{}", hex(48))),
        ("docker-token", format!("dckr_pat_{}", url(20))),
        ("artifactory-token", STANDARD.encode(format!("reftkn:01:{}:{}", digits(10), base62(27)))),
        ("aws-access-key", format!("AKIA{}", base32(16))),
        ("google-api-key", format!("AIzaSy{}", url(25))),
        ("google-client-secret", format!("GOCSPX-{}", url(21))),
        ("digitalocean-token", format!("dop_v1_{}", hex(64))),
        ("terraform-token", format!("{}.atlasv1.{}", base62(14), base62(67))),
        ("tailscale-key", format!("tskey-auth-k{}CNTRL-{}", base62(6), base62(33))),
        ("vault-token", format!("hvs.CAES{}", url(68))),
        (
            "1password-token",
            format!(
                "ops_{}",
                json(format!(r#"{{"signInAddress":"a.example","secretKey":"{}"}}"#, base62(61)))
                    .replace(['-', '_'], "A")
            ),
        ),
        ("age-secret-key", format!("AGE-SECRET-KEY-1{}", from("QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L", 58))),
        (
            "jwt",
            format!(
                "{}.{}.{}",
                json(r#"{"alg":"HS256"}"#.into()),
                json(format!(r#"{{"sub":"{}"}}"#, uuid())),
                url(32)
            ),
        ),
        ("databricks-token", format!("dapi{}", hex(32))),
        ("airtable-token", format!("pat{}.{}", base62(14), hex(64))),
        ("grafana-token", format!("glsa_{}_{}", base62(32), hex(8))),
        ("grafana-token", STANDARD.encode(format!(r#"{{"k":"{}","n":"ci","id":1}}"#, base62(32)))),
        ("slack-token", format!("xoxb-{}-{}-{}", digits(12), digits(13), base62(24))),
        ("discord-bot-token", format!("{}.{}.{}", json(format!("11{}", digits(17))), url(4), url(28))),
        ("telegram-bot-token", format!("{}:AA{}", digits(10), url(25))),
        ("twilio-key", format!("SK{}", hex(32))),
        ("sendgrid-key", format!("SG.{}.{}", url(16), url(32))),
        ("stripe-live-key", format!("sk_live_51{}", base62(97))),
        ("shopify-token", format!("shpat_{}", hex(32))),
        ("notion-token", format!("ntn_{}{}", digits(11), base62(35))),
        ("hubspot-token", format!("pat-na1-{}", uuid())),
        ("posthog-key", format!("phx_{}", url(32))),
        ("postman-key", format!("PMAK-{}-{}", hex(24), hex(34))),
    ]
}

#[test]
fn a_credential_built_as_its_issuer_builds_it_goes_whole_under_its_kind() {
    let (mut redactor, mut misses) = (redactor(), Vec::new());
    for (kind, sample) in (0..20).flat_map(samples) {
        let redacted = redactor.redact_text(format!("see {sample} there").as_bytes());
        if !redacted.is_some_and(|found| {
            found.bytes == format!("see {MARKER} there").as_bytes() && found.findings.contains_key(kind)
        }) {
            misses.push((kind, sample));
        }
    }
    assert_eq!(misses, []);
}
