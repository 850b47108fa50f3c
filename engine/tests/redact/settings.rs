//! Tables of settings, and values that are nested below their names. What is in `«»` must go.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcpwire_engine::redact::{MARKER, Redactor, Rules};
use serde_json::json;

use crate::{assert_marked, behind_gutters, redactor, structured_by};

const TABLES: &[&str] = &[
    "id,key,type,value\n1,site,string,Zk4mWp8sNc2v\n2,smtp_password,string,«swordfish»\n3,api_key,value,«Tq7vLm2xRz9k»\n",
    "\"Name\",\"Scope\",\"Value\",\"Note\"\n\"DB_PASSWORD\",\"prod\",\"«let me, in»\",\"rotated\"\n\"PORT\",\"prod\",\"5432\",\"\"\n",
    "| Name | Type | Value |\n|---|---|---|\n| DB_PASSWORD | SecureString | «Tq7vLm2xRz9k» |\n| DB_HOST | String | db1 |\n",
    " id |      key      | public |    value     \n----+---------------+--------+--------------\n  \
     1 | smtp_password | f      | «Tq7vLm2xRz9k»\n(1 row)\n",
    "name               type          value\n/prod/db/password  SecureString  «Tq7vLm2xRz9k»\n",
    "| Secret | Value |\n|---|---|\n| `DB_PASSWORD` | `«Tq7vLm2xRz9k»` |\n",
    "key;updated;value\nclient_secret;2026-03-01;«Tq7vLm2xRz9k»\n",
];

#[test]
fn a_row_loses_its_value_whatever_stands_between_that_and_the_name() {
    assert_marked(&mut redactor(), TABLES.iter().flat_map(|table| behind_gutters(table)));
    assert_marked(&mut redactor(), [0, 2, 3, 6].map(|table| json!({ "stdout": TABLES[table] }).to_string()));
    assert_marked(
        &mut redactor(),
        [
            r#"{"columns": ["key", "type", "value"], "rows": [["host", "string", "db1"], ["DB_PASSWORD", "string", "«tiger»"]]}"#,
            "value,name\n«Tq7vLm2xRz9k»,DB_PASSWORD\n",
            "INSERT INTO settings (key, type, value) VALUES ('a', 'b', 'c'), ('smtp_password', 'string', '«tiger»');",
        ],
    );
    let rows =
        |value| json!({ "columns": ["key", "type", "value"], "rows": [["DB_PASSWORD", "string", value]] });
    assert_eq!(structured_by(&mut redactor(), &rows("tiger")), rows(MARKER));
}

#[test]
fn a_field_loses_its_value_too() {
    let rules = Rules { fields: vec!["dob".into()], ..Rules::default() };
    assert_marked(
        &mut Redactor::new(&rules).unwrap(),
        [
            "INSERT INTO users (id, dob) VALUES (1, '«1984-03-12»');",
            "key,value\nname,Ada\ndob,«1984-03-12»\ncity,Oslo\n",
            "| Field | Value |\n|---|---|\n| dob | «1984-03-12» |\n| city | Oslo |\n",
        ],
    );
}

#[test]
fn a_value_may_be_nested_below_its_name() {
    let yaml = "env:\n  DB_PASSWORD:\n    masked: true\n    value: «Tq7vLm2xRz9k»\n  DB_HOST:\n    value: Zk4mWp8sNc2v\n";
    assert_marked(&mut redactor(), [yaml.to_owned(), yaml.to_lowercase().replace('\n', "\r\n")]);
    assert_marked(
        &mut redactor(),
        [
            r#"{"key": "DB_PASSWORD", "values": [{"context": "dev", "value": "«Tq7vLm2xRz9k»"}, {"value": "«hunter22»"}]}"#,
            "DB_PASSWORD:\n  masked: true\nvalue: Zk4mWp8sNc2v\n",
        ],
    );
}

#[test]
fn what_only_describes_a_setting_stays() {
    assert_marked(
        &mut redactor(),
        [
            "| Name | Type | Value |\n|---|---|---|\n| password | string | What to log in with |\n",
            "| Name | Type | Value |\n|---|---|---|\n| `api_key` | string | `${API_KEY}` |\n",
            "key,type,value\nsmtp_password,string,null\nsort_key,string,Zk4mWp8sNc2v\n",
            "| Name | Value |\n|---|---|\n| DB_PASSWORD | (none) |\n| API_KEY | **required** |\n| MY_SECRET | — |\n",
            "key,value\nlogin.password,Passwort\nform.password,Mot de passe\n",
            "| Secret | API key |\n|---|---|\n| `NPM_TOKEN` | [docs](https://a.example/docs) |\n",
            r#"[{"label":"Change password","value":"change"},{"name":"Email and password","value":"email"}]"#,
            r#"{"columns":["name","type"],"rows":[["password","text"],["email","text"]]}"#,
            "def store(name, kind, value):\n    pass\nstore('password', 'text', form.password)\n",
        ],
    );
}

#[test]
fn a_value_may_follow_a_windows_path_or_be_base64_of_any_script() {
    let encoded = |first_line: &str| STANDARD.encode(format!("{first_line}\nDB_PASSWORD=Tq7vLm2xRz9k\n"));
    let files =
        ["# café", "# настройки сервера", "NAME=José"].map(|line| format!("app.env: «{}»\n", encoded(line)));
    assert_marked(&mut redactor(), files);
    assert_marked(
        &mut redactor(),
        ["src\\a.yml:9:password: |\nsrc\\a.yml:10:  «Tq7vLm2xRz9k»\n", "SSN# «536228145»"],
    );
}
