//! Secrets that only their surroundings give away.

use fastrand::Rng;
use mcpwire_engine::redact::MARKER;

use crate::texts::{HARMLESS, NAMED, PASSWORDS};
use crate::{ALNUM, HEX, draw, redactor, text};

fn misses<'a>(templates: &'a [&str], secrets: &'a [String]) -> Vec<String> {
    let mut redactor = redactor();
    let cases = templates.iter().flat_map(|template| secrets.iter().map(move |secret| (template, secret)));
    let outputs =
        cases.map(|(template, secret)| (template, text(&mut redactor, &template.replace('§', secret))));
    outputs
        .filter(|(template, output)| *output != template.replace('§', MARKER))
        .map(|(_, output)| output)
        .collect()
}

#[test]
fn a_generated_value_is_hidden_wherever_its_name_gives_it_away() {
    let rng = &mut Rng::with_seed(1);
    let uuid = [8, 4, 4, 4, 12].map(|length| draw(rng, HEX, length)).join("-");
    let secrets = [
        draw(rng, ALNUM, 24),
        draw(rng, HEX, 32),
        draw(rng, ALNUM, 42) + "==",
        uuid,
        "vnd_".to_owned() + &draw(rng, ALNUM, 30),
    ];
    assert_eq!(misses(NAMED, &secrets), [""; 0]);
}

#[test]
fn a_generated_value_is_hidden_with_its_prefix_and_symbols() {
    let tail = draw(&mut Rng::with_seed(1), ALNUM, 24);
    let secrets =
        ["42|", "1234:", "vendor_production_", "vnd.", "a#1!"].map(|prefix| prefix.to_owned() + &tail);
    let templates =
        ["VENDOR_KEY=§", "token: §\n", "Client(key=\"§\")", "Authorization: Bearer §", "?key=§&a=b"];
    assert_eq!(misses(&templates, &secrets), [""; 0]);
}

#[test]
fn base64_that_opens_with_a_slash_is_no_path() {
    let secret = format!("/{}", draw(&mut Rng::with_seed(1), ALNUM, 39));
    assert_eq!(misses(&["secret_key = §", "SECRET_KEY=§"], &[secret]), [""; 0]);
}

#[test]
fn a_variable_of_any_name_is_hidden_if_it_holds_digits_and_both_cases_at_random() {
    let secret = draw(&mut Rng::with_seed(1), ALNUM, 32);
    assert_eq!(misses(&["VENDOR=§\n", "export VENDOR_PROD=\"§\""], &[secret]), [""; 0]);
}

#[test]
fn a_password_is_hidden_past_the_slashes_of_a_url_and_the_spaces_of_a_connection_string() {
    let rng = &mut Rng::with_seed(1);
    let slashed = format!("k{}/{}", draw(rng, ALNUM, 12), draw(rng, ALNUM, 19));
    assert_eq!(misses(&["postgres://app:§@db.internal/main"], &[slashed]), [""; 0]);
    assert_eq!(misses(&["User Id=sa;Password=§;Encrypt=True"], &["My Secret 1".into()]), [""; 0]);
}

#[test]
fn a_chosen_password_is_hidden_whole() {
    let secrets = ["hunter2", "Tr0ub4dor&3", "swordfish", "P@ssw0rd!", "correct-horse-9", "grün2026"];
    assert_eq!(misses(PASSWORDS, &secrets.map(String::from)), [""; 0]);
}

#[test]
fn a_password_with_letters_and_digits_is_hidden_where_it_is_only_near_its_name() {
    let templates = [
        "define('DB_PASSWORD', '§');",
        "user.setPassword(\"§\")",
        "smtp.login(\"bob\", \"§\")",
        "DB_PASSWORD_PROD=§",
        "DB_PW=§",
        "password: |\n  §\n",
        "{\"ParameterKey\":\"DBPassword\",\"ParameterValue\":\"§\"}",
    ];
    assert_eq!(misses(&templates, &["Falcon2931!".into()]), [""; 0]);
}

#[test]
fn a_value_is_hidden_after_a_yaml_anchor_or_tag() {
    let templates = [
        "db:\n  password: &pw §\n  user: app\n",
        "password: &db_password1 \"§\" # shared\n",
        "\"password\": &pw '§'\n",
        "password: !!str §\n",
        "password: &pw !!str §\n",
        "password: &pw |\n  §\n",
    ];
    let generated = draw(&mut Rng::with_seed(1), ALNUM, 24);
    assert_eq!(misses(&templates, &["hunter2".into(), "Tr0ub4dor&3".into(), generated.clone()]), [""; 0]);
    assert_eq!(misses(&["api_key: &key §\n"], &[generated]), [""; 0]);
    assert_eq!(misses(&["password: &pw §\n"], &["Tr0ubador horse battery".into()]), [""; 0]);
    assert_eq!(misses(&["password: §\n", "password: § # ours\n"], &["&Xk29dj3Lq".into()]), [""; 0]);
}

#[test]
fn the_default_of_a_variable_is_hidden_if_it_is_assigned_to_a_secret() {
    let templates = [
        "POSTGRES_PASSWORD: ${PG:-§}\n",
        "  - POSTGRES_PASSWORD=${PG-§}\n",
        "DB_PASSWORD=\"${1:-§}\"",
        "spring.datasource.password=${DB:§}",
    ];
    assert_eq!(misses(&templates, &["hunter2".into(), "swordfish".into(), "P@ssw0rd!".into()]), [""; 0]);
}

#[test]
fn no_tail_of_a_secret_is_left_behind() {
    let [head, tail] = [20, 12].map(|length| draw(&mut Rng::with_seed(length as u64), ALNUM, length));
    for (template, secret) in [
        ("DB_PASSWORD=§\nA=b", "aB3x;kq=9Zt7Lm".to_owned()),
        ("  password: § # the admin's\n", "Tr0ubador horse battery".into()),
        ("sshpass -p '§' ssh host", "Blue9 river stone".into()),
        ("{\"Authorization\":\"Bearer §\"}", format!(r"{head}\u002B{tail}")),
        ("{\"Authorization\":\"Basic §\"}", format!(r"5ubbbP\/{head}")),
    ] {
        assert_eq!(misses(&[template], &[secret]), [""; 0]);
    }
}

#[test]
fn a_quoted_password_is_hidden_past_its_spaces_and_escapes() {
    let secrets = [r#"ab\"cd\\9 z"#, "open 4 sesame"].map(String::from);
    assert_eq!(misses(&["password = \"§\" # set", "{\"password\":\"§\",\"a\":\"b\"}"], &secrets), [""; 0]);
}

#[test]
fn code_references_and_placeholders_stay() {
    let mut redactor = redactor();
    let changed: Vec<_> =
        HARMLESS.iter().filter(|&&harmless| text(&mut redactor, harmless) != harmless).collect();
    assert_eq!(changed, [&""; 0]);
}
