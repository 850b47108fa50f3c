//! `--otlp`, against a scripted collector and against the real collector's receiver.

mod support;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Map, Value, json};
use support::{Home, Running, Share, WAIT_TIMEOUT, eventually, mock_server};

const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

/// A collector that answers with these statuses, and then with 200. It gives each request's head and body.
fn collector(statuses: &'static [u16]) -> (String, Receiver<(String, Vec<u8>)>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (stream, status) in listener.incoming().zip(statuses.iter().chain(std::iter::repeat(&200))) {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let head = head.to_ascii_lowercase();
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            sender.send((head, body)).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                .unwrap();
        }
    });
    (url, requests)
}

fn wrap(home: &Home, flags: &[&str], variables: &[(&str, &str)]) -> Running {
    let mut command = home.command(&[&["wrap", "--quiet"], flags, &["--", &mock_server()]].concat());
    command.envs(variables.iter().copied());
    Running::start(command)
}

fn attributes(holder: &Value) -> Value {
    let all = holder["attributes"].as_array().unwrap().iter();
    all.map(|one| (one["key"].as_str().unwrap().into(), one["value"]["stringValue"].clone()))
        .collect::<Map<_, _>>()
        .into()
}

#[test]
fn each_call_is_a_span_with_its_guest_verdict_rule_and_parent_and_without_its_data() {
    let (home, (url, requests)) = (Home::new(), collector(&[503]));
    let flags = [
        "share",
        "--json",
        "--bind",
        "127.0.0.1",
        "--deny",
        "write_file",
        "--otlp",
        &url,
        "--",
        &mock_server(),
    ];
    let mut command = home.command(&flags);
    command.envs([
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=other, team=data"),
        ("OTEL_SERVICE_NAME", "gateway"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "3"),
        ("OTEL_BSP_SCHEDULE_DELAY", "60000"),
    ]);
    let share = Share::start(command);
    let mut guest = home.join(&share, &[]);
    for parent in [PARENT.replace("-01", "-00"), PARENT.into()] {
        let params =
            json!({ "name": "echo", "arguments": { "text": "private" }, "_meta": { "traceparent": parent } });
        guest.request("tools/call", params);
    }
    guest.call("write_file", json!({ "path": "private" }));
    guest.call("fail", json!({ "text": "private" }));

    let [(head, body), again] = [(); 2].map(|()| requests.recv_timeout(WAIT_TIMEOUT).unwrap());
    assert!(
        again.1 == body && head.starts_with("post /v1/traces ") && head.contains("x-team: a b"),
        "{head}"
    );
    let mut text = String::new();
    flate2::read::GzDecoder::new(&body[..]).read_to_string(&mut text).unwrap();
    assert!(!text.contains("private"));
    let exported = &text.parse::<Value>().unwrap()["resourceSpans"][0];
    assert_eq!(attributes(&exported["resource"]), json!({ "team": "data", "service.name": "gateway" }));
    let spans = exported["scopeSpans"][0]["spans"].as_array().unwrap();
    let seen = spans.iter().map(|span| {
        let all = attributes(span);
        assert_eq!(all["mcpwire.guest"].as_str().unwrap().len(), 8);
        json!([
            span["name"],
            all["mcpwire.verdict"],
            all["mcpwire.rule"],
            all["error.type"],
            span["status"]["code"]
        ])
    });
    let expected = json!([
        ["tools/call echo", "forwarded", null, null, null],
        ["tools/call write_file", "blocked", "deny", "-32601", 2],
        ["tools/call fail", "forwarded", null, "tool_error", 2],
    ]);
    assert_eq!(seen.collect::<Value>(), expected);
    assert_eq!([&spans[0]["traceId"], &spans[0]["parentSpanId"]], [&PARENT[3..35], &PARENT[36..52]]);
}

#[test]
fn only_the_flag_turns_it_on() {
    let (home, (url, requests)) = (Home::new(), collector(&[]));
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str());
    let cases: [(&[&str], _, usize); 3] =
        [(&[], "false", 0), (&["--otlp", "env"], "true", 0), (&["--otlp", "env"], "false", 1)];
    for (flags, is_disabled, expected) in cases {
        let mut client = wrap(&home, flags, &[endpoint, ("OTEL_SDK_DISABLED", is_disabled)]);
        client.text("echo", json!({}));
        client.finish();
        assert_eq!(requests.try_iter().count(), expected);
    }
    let refused = wrap(&home, &["--otlp", &url], &[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).finish();
    assert!(!refused.status.success() && refused.stderr.contains("http/protobuf"));
}

#[test]
fn a_collector_that_never_answers_or_refuses_holds_up_no_call_and_drops_are_counted() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (refusing, _requests) = collector(&[400; 100]);
    for url in [format!("http://{}", silent.local_addr().unwrap()), refusing] {
        let home = Home::new();
        let small = [
            ("OTEL_BSP_MAX_QUEUE_SIZE", "4"),
            ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "2"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ];
        let mut client = wrap(&home, &["--otlp", &url], &small);
        (0..100).for_each(|_| drop(client.text("echo", json!({}))));
        let finished = client.finish();
        assert!(
            finished.status.success() && finished.stderr.contains("dropped 100 of 100 spans"),
            "{}",
            finished.stderr
        );
    }
}

#[test]
#[ignore = "needs a collector, which .ci/parts/record starts"]
fn a_real_collector_takes_both_encodings() {
    let [address, screen] =
        ["COLLECTOR", "SCREEN"].map(|name| std::env::var(format!("MCPWIRE_TEST_{name}")).unwrap());
    eventually("the collector", || TcpStream::connect(&address).ok());
    let url = format!("http://{address}");
    for (service, protocol, compression) in
        [("in-protobuf", "http/protobuf", "gzip"), ("in-json", "http/json", "none")]
    {
        let home = Home::new();
        let variables = [
            ("OTEL_SERVICE_NAME", service),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", compression),
        ];
        let mut client = wrap(&home, &["--otlp", &url], &variables);
        client.call("fail", json!({}));
        client.request(
            "tools/call",
            json!({ "name": "echo", "_meta": { "traceparent": PARENT, "tracestate": "a=b" } }),
        );
        assert_eq!(client.finish().stderr, "", "{protocol}");
        let has_drawn = |text| String::from_utf8_lossy(&std::fs::read(&screen).unwrap()).contains(text);
        eventually("the collector to show the spans", || {
            (has_drawn(service) && has_drawn("tools/call")).then_some(())
        });
    }
}
