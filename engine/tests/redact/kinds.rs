//! Secrets that identify themselves.

use std::collections::BTreeSet;

use fastrand::Rng;
use mcpwire_engine::redact::testing::Format;
use mcpwire_engine::redact::{MARKER, kinds};

use crate::{HEX, armor, assert_hides, assert_marked, card, draw, example, key_body, redactor, text};

#[test]
fn the_table_has_over_150_formats_each_named_once() {
    assert!(Format::all().count() >= 150);
    assert_eq!(kinds().map(|(name, _)| name).collect::<BTreeSet<_>>().len(), kinds().count());
}

#[test]
fn mcpwires_kinds_keep_their_names() {
    let names = "private-key openai-key anthropic-key github-token github-pat gitlab-token slack-token \
                 stripe-live-key aws-access-key google-api-key jwt bearer credit-card email";
    for name in names.split(' ') {
        assert!(kinds().any(|(kind, _)| kind == name), "{name}");
    }
}

#[test]
fn every_shape_is_found_under_its_own_kind_after_any_glue() {
    let surroundings = [
        "§",
        "a \"§\".",
        "密钥是§，",
        r"done\n§\n",
        "%3D§ ",
        "\x1b[1;32m§\x1b[0m",
        r"\u003e§\u003c",
        "ends with §",
    ];
    let (mut redactor, mut rng, mut misses) = (redactor(), Rng::with_seed(1), BTreeSet::new());
    for format in Format::all() {
        for (shape, template) in
            format.shapes().flat_map(|shape| surroundings.map(|template| (shape, template)))
        {
            let secret = shape.example(|below| rng.usize(..below));
            let kept = shape.notation().split_once('»').map_or(0, |(kept, _)| kept.matches('/').count());
            let kept: String = secret.split_inclusive('/').take(kept).collect();
            let expected = template.replace('§', &(kept + MARKER));
            let redacted = redactor.redact_text(template.replace('§', &secret).as_bytes());
            if !redacted.is_some_and(|found| {
                found.bytes == expected.as_bytes() && found.findings.contains_key(format.name())
            }) {
                misses.insert((shape.notation(), template));
            }
        }
    }
    assert_eq!(misses, BTreeSet::new());
}

#[test]
fn a_token_is_found_at_every_offset_of_a_block_and_of_a_batch() {
    let (mut redactor, token) = (redactor(), example("aws-access-key"));
    for offset in (0..130).chain(1850..2000) {
        assert_hides(&mut redactor, &format!("{}\\n§", " ".repeat(offset)), &token);
    }
}

#[test]
fn a_failed_match_does_not_hide_the_token_after_it() {
    let mut redactor = redactor();
    assert_hides(&mut redactor, "ghp_§", &example("github-token"));
    assert_hides(&mut redactor, &("eyJ".repeat(40_000) + " §"), &example("jwt"));
}

#[test]
fn a_ticket_is_hidden_in_either_case() {
    let ticket = format!("wire://{}", draw(&mut Rng::with_seed(1), HEX, 64));
    assert_hides(&mut redactor(), "mcpwire join §\n", &ticket);
    assert_hides(&mut redactor(), "mcpwire join §\n", &ticket.to_uppercase());
}

#[test]
fn private_keys_are_hidden_whole_nested_or_cut_short() {
    let (mut redactor, body) = (redactor(), key_body(&mut Rng::with_seed(1)));
    for label in ["PRIVATE KEY", "RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"] {
        let key = armor(label, &body);
        let encrypted = armor(label, &format!("Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n{body}"));
        let (head, tail) = (&key[..key.rfind('\n').unwrap()], &key[key.find('\n').unwrap() + 1..]);
        for secret in [&key, &encrypted, head, &key[..130], tail] {
            for line_break in ["\n", "\r\n", "\n    "] {
                assert_hides(&mut redactor, "before:\n§\n(after)", &secret.replace('\n', line_break));
            }
        }
        assert_hides(&mut redactor, r#"{"pem": "§\n"}"#, &key.replace('\n', r"\n"));
        assert_hides(&mut redactor, "+§\n", &key.replace('\n', "\n+"));
    }
    let certificate = armor("CERTIFICATE", &body);
    assert_eq!(text(&mut redactor, &certificate), certificate);
}

#[test]
fn emails_are_hidden_and_their_neighbours_kept() {
    let mut redactor = redactor();
    for address in
        ["root@corp.example.com", "sam.lee+bills@example.co.uk", "josé@example.org", "a%40example.org"]
    {
        for template in
            ["Contact: §.", "17,§,active", "<§>", "'§'", r"line\n§\n", "mailto:§?subject=hi", "邮箱§。"]
        {
            assert_hides(&mut redactor, template, address);
        }
    }
}

#[test]
fn cards_need_an_issuer_its_length_and_the_check_digit() {
    let (mut redactor, rng) = (redactor(), &mut Rng::with_seed(1));
    for (issuer, groups) in
        [("4", &[4, 4, 4, 4][..]), ("55", &[4, 4, 4, 4]), ("37", &[4, 6, 5]), ("36", &[4, 6, 4])]
    {
        let number = card(rng, issuer, groups.iter().sum());
        for gap in ["", " ", "-"] {
            let mut digits = number.chars();
            let groups: Vec<String> =
                groups.iter().map(|&size| digits.by_ref().take(size).collect()).collect();
            for template in
                ["Card: § 12/29", "Paid with §.", "§ §", "1700000000000003,§\n1700000000000002,§\n"]
            {
                assert_hides(&mut redactor, template, &groups.join(gap));
            }
        }
    }
    let visa = card(rng, "4", 16);
    let mistyped = format!("{}{}", &visa[..15], (visa.as_bytes()[15] - b'0' + 1) % 10);
    let timestamps = [13, 16, 19].map(|length| card(rng, "17", length)).join(" at ");
    let limbs = format!("[1700000000000003, 1700000000000002, {visa}]");
    for harmless in
        [mistyped, timestamps, limbs, format!("0.{visa}"), format!("{visa}7"), card(rng, "37", 16)]
    {
        assert_eq!(text(&mut redactor, &harmless), harmless);
    }
}

#[test]
fn a_number_may_be_grouped_with_typographic_spaces_and_dashes() {
    assert_marked(
        &mut redactor(),
        [
            "Call «+49 30/1234567».",
            "«+1 415\u{2011}867\u{2011}4567»",
            "«DE89\u{a0}3704\u{a0}0044\u{a0}0532\u{a0}0130\u{a0}00»",
        ],
    );
}
