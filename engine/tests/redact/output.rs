//! Secrets in what tools really print: listings, tables, records and other encodings. What is in `«»` must go.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use mcpwire_engine::redact::{MARKER, Stream};
use mcpwire_engine::wire::json::{Dialect, Document};
use serde_json::json;

use crate::{
    ALNUM, HEX, armor, assert_marked, behind_gutters, draw, example, in_each_way, key_body, message,
    redactor, structured_by, text,
};

const LISTINGS: &[&str] = &[
    "- name: DB_PASSWORD\n  value: «Tq7vLm2xRz9k»\n- name: PORT\n  value: Zk4mWp8sNc2v\n",
    "  - value: «Tq7vLm2xRz9k»\n    name: DB_PASSWORD\n  - value: Zk4mWp8sNc2v\n    name: BUILD\n",
    "- name: API_TOKEN\n  description: for the nightly job\n  value: \"«Tq7vLm2xRz9k»\"\n",
    "- name: DB_PASSWORD\n  value: «Zq81(kL{w)x7T'p»\n",
    "db:\n  password: |\n    «Tq7vLm2xRz9k»\n  port: 5432\n",
    "password: >-\n  «purple monkey dishwasher»\nport: 5432\n",
    "api_keys:\n  - «Tq7vLm2xRz9kZk4mWp8s»\n  - «Nc2vTq7vLm2xRz9kZk4m»\n",
    "<key>API_KEY</key>\n<string>«Tq7vLm2xRz9k»</string>\n",
    "{\n  \"value\": \"«Tq7vLm2xRz9k»\",\n  \"is_preview\": false,\n  \"key\": \"DB_PASSWORD\"\n}\n",
    "SMTP_PASSWORD=«qzkv bnwe htyd mrxa»\nDB_PASSWORD=«swordfish»\npassword = «Zq81(kLmw)x7Tp»\n",
    "id,name,password\n1,Ada,«swordfish»\n2,Bo,«\u{e9}t\u{e9} 12»\n",
    "password,name\n«swordfish»,Ada\n«hunter2»,Bo\n",
    "id\tapi_key\tname\n1\t«abcdefgh»\tAda\n2\t\tBo\n",
    "| User | Password |\n|---|---|\n| ada | «sword|fish» |\n| bo | NULL |\n",
    " id | password  | name\n----+-----------+-----\n  1 | «swordfish» | Ada\n  2 | «letmein»   | Bo\n(2 rows)\n",
    "{\"columns\": [\n  \"id\",\n  \"password\"\n ],\n \"rows\": [\n  [\n   1,\n   \"«swordfish»\"\n  ],\n  [2, \"«letmein»\"]\n ]}\n",
    "db.internal:5432:shop:app:«swordfish»\n*:*:*:postgres:«a\\:b c9»\n",
    "<property>\n  <name>db.password</name>\n  <note>main</note>\n  <value>«swordfish»</value>\n</property>\n",
    "<env>\n  <value>«swordfish»</value>\n  <key>DB_PASSWORD</key>\n</env>\n<env>\n  <value>Zk4mWp8sNc2v</value>\n</env>\n",
    "COPY public.users (id, password, name) FROM stdin;\n1\t«swordfish»\tAda\n2\t«letmein»\tBo\n",
    "machine example.com\n  login sam\n  password «swordfish»\n",
];

#[test]
fn a_gutter_changes_no_finding() {
    assert_marked(&mut redactor(), LISTINGS.iter().flat_map(|listing| behind_gutters(listing)));
}

#[test]
fn a_listing_inside_a_json_string_loses_the_same() {
    let plain = LISTINGS.iter().filter(|listing| !listing.contains(['"', '\\', '\t']));
    assert_marked(&mut redactor(), plain.map(|listing| json!({ "code": 0, "stdout": listing }).to_string()));
}

#[test]
fn a_key_or_a_block_behind_a_gutter_goes_whole_even_if_it_is_cut() {
    let body = key_body(&mut Rng::with_seed(1));
    let key = armor("RSA PRIVATE KEY", &body) + "\n";
    let (head, tail) = (&key[..key.find("-----END").unwrap()], &key[key.find('\n').unwrap() + 1..]);
    let block = format!("secret: |\n  {}\nport: 1\n", body.replace('\n', "\n  "));
    for listing in [&key, head, tail, &block].into_iter().flat_map(behind_gutters) {
        for output in in_each_way(&mut redactor(), &listing) {
            assert!(body.lines().all(|line| !output.contains(&line[..20])), "{output}");
        }
    }
}

#[test]
fn the_last_line_of_a_key_goes_even_if_it_is_short_and_alone() {
    let tails = [
        "«§\n-----END PRIVATE KEY-----»\n",
        "    «§\n    -----END PRIVATE KEY-----»\n",
        "27-«§\n28:-----END PRIVATE KEY-----»\n",
    ];
    assert_marked(&mut redactor(), tails.map(|tail| tail.replace('§', "WShgTXD06qm/1QOhcVa4iI==")));
    assert_marked(&mut redactor(), ["contents\n-----END PRIVATE KEY-----\n"]);
}

#[test]
fn a_terminals_escapes_change_no_finding() {
    let (mut redactor, rng) = (redactor(), &mut Rng::with_seed(1));
    let token = format!("use «{}» here\n", example("github-token"));
    for listing in LISTINGS.iter().copied().chain([&*token]) {
        let plain = listing.replace(['«', '»'], "");
        for escape in [
            "\x1b[01;31m\x1b[K",
            "\x1b[m",
            "\x1b(B\x1b[m",
            "\x1b7",
            "\x1b[2 q",
            "\x1b]8;;\x07",
            r"\u001b[0m",
            r"\x1b[32m",
        ] {
            let colour = |character: char| {
                format!("{character}{}", if rng.u8(..6) == 0 && character != '\\' { escape } else { "" })
            };
            let coloured: String = plain.chars().map(colour).collect();
            for output in in_each_way(&mut redactor, &coloured) {
                assert_eq!(output.replace(escape, ""), text(&mut redactor, &plain), "{coloured:?}");
            }
        }
    }
    assert_marked(&mut redactor, ["DB_\x1b[31mPASS\x1b[mWORD=\x1b[1m«sword\x1b[31mfish»\x1b[m\n"]);
}

#[test]
fn text_in_another_encoding_is_read() {
    let file = |secret: &str| format!("\u{feff}# Пример\r\nDB_PASSWORD={secret}\r\nPORT=1\r\n");
    let encodings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.encode_utf16().skip(1).flat_map(u16::to_le_bytes).collect(),
        |text| text.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect(),
        |text| text.chars().skip(1).map(|character| u8::try_from(character).unwrap_or(0xE9)).collect(),
    ];
    for encode in encodings {
        let blob = |secret: &str| json!({ "result": { "contents": [{ "blob": STANDARD.encode(encode(&file(secret))) }] } });
        assert_eq!(
            message(&mut redactor(), "resources/read", &blob("grün-2026-tail").to_string()),
            blob(MARKER).to_string()
        );
        // A server that takes every file for UTF-8.
        for output in in_each_way(&mut redactor(), &String::from_utf8_lossy(&encode(&file("grün-2026-tail"))))
        {
            assert!(output.replace('\0', "").contains(&format!("PASSWORD={MARKER}\r\nPORT=1")), "{output:?}");
        }
    }
    assert_marked(&mut redactor(), ["A=1\0DB_PASSWORD=«swordfish»\0B=2\0"]);
}

#[test]
fn utf16_with_no_byte_order_mark_is_read_in_any_script() {
    for comment in ["Настройки базы данных для рабочего сервера", &"生产服务器的数据库设置".repeat(12)]
    {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let blob = |secret: &str| {
                let file = format!("# {comment}\nDB_PASSWORD={secret}\n");
                let blob = STANDARD.encode(file.encode_utf16().flat_map(order).collect::<Vec<_>>());
                json!({ "result": { "contents": [{ "blob": blob }] } }).to_string()
            };
            assert_eq!(message(&mut redactor(), "resources/read", &blob("Tq7vLm2xRz9k")), blob(MARKER));
        }
    }
}

#[test]
fn a_secret_counts_once_if_only_the_text_escapes_its_letters() {
    let text = r#"{"password": "Gr\u00fc\u00df9Xk2Lm"}"#;
    let result = json!({ "content": [{ "text": text }], "structuredContent": { "password": "Grüß9Xk2Lm" } });
    let line = json!({ "result": result }).to_string();
    let document = Document::parse(line.as_bytes(), Dialect::Lenient).unwrap();
    assert_eq!(
        redactor().redact_message(&document, "tools/call").unwrap().findings,
        [("password".into(), 1)].into()
    );
}

#[test]
fn a_password_drawn_from_all_of_ascii_goes() {
    let (mut redactor, rng) = (redactor(), &mut Rng::with_seed(1));
    let alphabet: String = ('!'..='~').collect();
    let forms: [fn(&str) -> String; 7] = [
        |password| format!("password = {password}\n"),
        |password| format!("DB_PASSWORD={password}\n"),
        |password| format!("  password: {password}\n"),
        |password| format!("SECRET_KEY = {password:?}\n"),
        |password| json!({ "user": "sam", "password": password }).to_string(),
        |password| format!("- name: DB_PASSWORD\n  value: {password}\n"),
        |password| format!("login failed: user=sam password={password} from=web\n"),
    ];
    let mut outcomes = Vec::new();
    for form in forms {
        let inputs = (0..2000).map(|round| form(&draw(rng, &alphabet, 10 + round % 15)));
        let outputs: Vec<String> = inputs.map(|input| text(&mut redactor, &input)).collect();
        let passed = outputs.iter().filter(|output| !output.contains(MARKER)).count();
        let partly = outputs.iter().filter(|output| **output != form(MARKER)).count() - passed;
        outcomes.push((form("…"), passed, partly));
    }
    assert!(outcomes.iter().all(|&(_, passed, partly)| passed <= 10 && partly <= 40), "{outcomes:?}");
}

#[test]
fn a_password_of_several_words_goes_whole() {
    assert_marked(
        &mut redactor(),
        [
            "export GMAIL_APP_PASSWORD=«qzkv bnwe htyd mrxa» # for alerts\n",
            "passphrase: \"«purple monkey dishwasher lamp»\"",
            "passphrase: «purple monkey dishwasher lamp»\n",
            "{\"password\": \"«Correct Horse Battery Staple»\"}",
            "<password>«purple monkey lamp»</password>",
            "a1b2c3d4 (Ann Lee 2024-01-02 12) password: |\nffe09911 (Bo      2023-11-22 13)   «purple monkey»\n",
            "<password>«a&amp;B9$kLm(2»</password>",
            "recovery_phrase: «lamp ocean tiger violin basket north»\n",
            "mail.password=«qzkv bnwe htyd mrxa»\n",
            "[\"A=b\", \"SMTP_PASSWORD=«qzkv bnwe htyd mrxa»\"]",
            "MNEMONIC='«lamp ocean tiger violin basket north»'",
            "PGPASSWORD=«swordfish» psql shop\nDB_PASSWORD=«swordfish» ./run.sh\n",
        ],
    );
}

#[test]
fn a_value_goes_wherever_its_name_stands_in_the_record() {
    let records = [
        r#"{"key":"DB_PASSWORD","is_preview":false,"value":"«Tq7vLm2xRz9k»"}"#,
        r#"[{"value":"public","key":"MODE"},{"value":"«sword}fish»","tags":["a]"],"key":"DB_PASSWORD"},{"value":"Zk4mWp8sNc2v"}]"#,
        r#"{"Name":"/prod/db/password","Type":"SecureString","meta":{"name":"x"},"Value":"«swordfish»"}"#,
        r#"{"db_password":{"sensitive":true,"type":"string","note":"","value":"«swordfish»"}}"#,
        r#"{"copy":"«Tq7vLm2xRz9k»","key":"DB_PASSWORD","value":"«Tq7vLm2xRz9k»","dsn":"app/«Tq7vLm2xRz9k»"}"#,
        r#"{"k":"DB_PASSWORD","v":"«swordfish»"}"#,
        r#"{"Name":"prod/db/password","VersionId":"a","SecretString":"«swordfish»"}"#,
        r#"{"name":"DB_PASSWORD","value":{"note":"main","raw":"«swordfish»"},"meta":{"raw":"plaintext"}}"#,
        r#"{"name":{"0":"Adeline","1":"Bo"},"password":{"0":"«swordfish»","1":"«letmein»"}}"#,
        r#"{"password":"«swordfish»","dinner":"swordfish"}"#,
        r#"{"columns":["id","password"],"count":2,"rows":[[1,"«swordfish»"],[2,null]]}"#,
        r#"{"data":[[1,"«a,b]c»"]],"fields":[{"name":"id","type":"int"},{"name":"api_key","type":"text"}]}"#,
        r#"[["name","password"],["Ada","«swordfish»"],["Bo","«letmein»"]]"#,
    ];
    assert_marked(&mut redactor(), records);
    assert_marked(&mut redactor(), records.map(|record| record.replace('"', "'").replace(',', ", ")));
    assert_marked(&mut redactor(), records.map(|record| json!({ "body": record }).to_string()));
    for record in records {
        let parse = |json: &str| serde_json::from_str(json).unwrap();
        let input = record.replace(['«', '»'], "");
        assert_eq!(structured_by(&mut redactor(), &parse(&input)), parse(&text(&mut redactor(), &input)));
    }
    assert_marked(
        &mut redactor(),
        ["<add value=\"«swordfish»\" key=\"SmtpPassword\"/><add key=\"a\" value=\"Zk4mWp8sNc2v\"/>"],
    );
}

#[test]
fn a_column_loses_its_cells_in_any_table() {
    assert_marked(
        &mut redactor(),
        [
            "\"id\",\"API Key\",\"note\"\n\"1\",\"«a,\"\"b»\",\"two\nlines\"\n\"2\",\"«swordfish»\",\"\"\n\nthat is all, folks, bye\n",
            "id;Password Hash;name\n1;«5f4dcc3b5aa765d61d8327deb882cf99»;Ada\n",
            "id|password\n1|«swordfish»\n",
            "+----+----------+\n| id | password |\n+----+----------+\n|  1 | «letmein»  |\n+----+----------+\n",
            "┌────┬──────────┐\n│ id │ password │\n├────┼──────────┤\n│ 1  │ «letmein»  │\n└────┴──────────┘\n",
            "id  password   name\n--  ---------  ----\n1   «swordfish»  Ada\n",
            " password \n----------\n «swordfish»\n «letmein»\n(2 rows)\n",
            "   id  name   password\n0   1   Ada  «swordfish»\n1   2    Bo    «letmein»\n",
            "name,value\nDB_PASSWORD,«Tq7vLm2xRz9k»\nport,5432\n",
            "[('id', 'password'), (1, '«swordfish»')]",
            "INSERT INTO users (id, `password`) VALUES (1, '«swordfish»'), (2, '«letmein»');",
            "insert into users (password, id)\nvalues ('«swordfish»', 1);",
            "| id | **API key** |\n|:--|:--|\n| 1 | «swordfish» |\n",
            "| name | value |\n|---|---|\n| DB_PASSWORD | «swordfish» |\n",
            "-[ RECORD 1 ]---\nid       | 1\npassword | «swordfish»\n",
            "id | password\n1 | «swordfish»\n",
            "password    name  age\n«swordfish»   bob   3\n",
            "name    password    age\nbob     «swordfish»   3\n",
            " id │ api_key\n────┼─────────\n  1 │ «abcd1234efgh»\n",
            "┏━━━━┳━━━━━━━━━━━┓\n┃ id ┃ password  ┃\n┡━━━━╇━━━━━━━━━━━┩\n│ 1  │ «swordfish» │\n└────┴───────────┘\n",
            "┌─────┬──────────┐\n│ id  ┆ password │\n│ --- ┆ ---      │\n│ i64 ┆ str      │\n╞═════╪══════════╡\n│ 1   ┆ «letmein»  │\n",
            "[('DB_PASSWORD', '«swordfish»'), ('PORT', '5432')]",
            "id,note,password\n1,\"two\nlines\",«swordfish»\n",
        ],
    );
}

#[test]
fn a_column_loses_its_cells_in_a_diff() {
    let diffs = [
        "--- /dev/null\n+++ b/u.csv\n@@ -0,0 +1,3 @@\n+name,password\n+Ada,«swordfish»\n+Bo,«letmein»\n",
        "@@ -1,2 +0,0 @@\n-password,name\n-«swordfish»,Ada\n",
        "@@ -0,0 +1,2 @@\n+\"id\",\"password\"\n+\"1\",\"«swordfish»\"\n",
        "@@ -1,2 +1,2 @@\n name,password\n-Ada,«swordfish»\n\\ No newline at end of file\n+Ada,«letmein»\n",
        "@@ -1,2 +1,3 @@\n a,b,c,d,e,password\n+1,2,3,4,5,«swordfish»\n@@ -9,1 +10,2 @@\n+1,2,3,4,5,«letmein»\n",
        "@@ -1,2 +1,3 @@\n name,password\n+Ada,«swordfish»\n@@ -9,1 +10,2 @@ Bo,«hunter2»\n+Cy,«letmein»\n",
        "@@ -1,2 +1,2 @@\n-name,city\n-Ada,London\n+name,password\n+Ada,«swordfish»\n",
        "@@ -1,2 +1,2 @@\n-id,name,password\n-1,Ada,«swordfish»\n+password,name\n+«swordfish»,Ada\n",
        "+++ b/u.csv\n@@ -6,2 +6,2 @@ id,name,password\n 5,Ada,«swordfish»\n-6,Bo,«letmein»\n+6,Bo,«hunter2»\n",
        // With the column in the same place, the added line could as well be a row.
        "@@ -1,2 +1,2 @@\n-name,password\n+user,«password»\n Ada,«swordfish»\n",
        "@@ -0,0 +1,2 @@\n+name,password\n+Ada,«swordfish»\ndiff --git a/b b/b\n@@ -0,0 +1 @@\n+Bo,Bristol\n",
    ];
    assert_marked(&mut redactor(), diffs);
    let plain = diffs.iter().filter(|diff| !diff.contains('"'));
    assert_marked(&mut redactor(), plain.map(|diff| json!({ "stdout": diff }).to_string()));
}

#[test]
fn a_header_may_follow_a_title_but_not_a_row() {
    for title in ["Exported on May 3, 2026", "# staff,all sites", "Staff,", "sep=,"] {
        assert_marked(&mut redactor(), behind_gutters(&format!("{title}\nname,password\nAda,«swordfish»\n")));
    }
    assert_marked(
        &mut redactor(),
        [
            "Staff,,\r\nname,password,city\r\nAda,«swordfish»,London\r\n",
            "name,login\nAda,password\nBo,smartcard\n",
        ],
    );
}

#[test]
fn a_stream_keeps_a_header_and_a_generated_value_for_as_long_as_it_runs() {
    let tables = [
        ("id,password\n", "7,§\n", ""),
        ("{\"columns\":[\"id\",\"password\"],\"rows\":[", "[7,\"§\"],", "[]]}"),
    ];
    for (header, row, end) in tables {
        let whole = |cell: &str, token: &str| {
            format!(
                "token={token}\n\n{header}{}{end}\nagain {token}\n",
                row.replace('§', cell).repeat(120_000)
            )
        };
        let (mut stream, mut output) = (Stream::new(redactor()), Vec::new());
        whole("swordfish", "Tq7vLm2xRz9k")
            .as_bytes()
            .chunks(50_000)
            .for_each(|chunk| stream.push(chunk, &mut output));
        stream.finish(&mut output);
        assert!(output == whole(MARKER, MARKER).as_bytes(), "{header}");
    }
}

#[test]
fn a_value_in_base64_goes_if_its_text_would() {
    let encode = |text: &str| STANDARD.encode(text);
    let docker = format!(r#"{{"auths":{{"r.example":{{"auth":"{}"}}}}}}"#, encode("sam:hunter2"));
    let long = encode(&format!("{}password = swordfish9\n", "# a comment\n".repeat(9)));
    assert_marked(
        &mut redactor(),
        [
            format!(
                "data:\n  password: «{}»\n  username: {}\n",
                encode("swordfish"),
                encode("administrator")
            ),
            format!("  DATABASE_URL: «{}»\n", encode("postgres://app:swordfish@db/app")),
            format!("  HOME_PAGE: {}\n", encode("https://example.com/start")),
            format!("  .dockerconfigjson: «{}»\n", encode(&docker)),
            format!(r#"{{"auth": "«{}»"}}"#, encode("al:secret1")),
            format!("  app.ini: «{long}»\n"),
        ],
    );
    let wrapped = format!("It is:\n{}\n{}\n{}\nend", &long[..76], &long[76..152], &long[152..]);
    assert_eq!(text(&mut redactor(), &wrapped), format!("It is:\n{MARKER}\nend"));
}

#[test]
fn a_password_goes_where_custom_or_a_sentence_puts_it() {
    assert_marked(
        &mut redactor(),
        [
            "machine example.com login sam password «swordfish»\n",
            "default login sam password «swordfish»",
            "openssl enc -aes-256-cbc -in a -k «swordfish» -out b",
            "openssl rsa -in a.pem -passin pass:«swordfish»",
            "unzip -o -P «swordfish» a.zip",
            "7z x -p«swordfish» a.7z",
            "redis-cli -h cache -p 6379 -a '«sword fish»' ping",
            "if password == \"«swordfish»\":",
            "if (user.password !== '«swordfish»') {",
            "credentials {\n  username \"sam\"\n  password \"«swordfish»\"\n}",
            "if (\"«swordfish»\" == user.password || '«letmein»' !== pwd) {",
            "if (\"«swordfish»\".equals(password) || !strcmp(passwd, \"«letmein»\"))",
            "htpasswd -b .htpasswd sam «swordfish»\nhtpasswd -nbB -C 10 sam '«sword fish»' | tee a\n",
            "htpasswd -c .htpasswd samantha extra\nhtpasswd -b FILE USER PASSWORD\n",
            "echo 'root:«swordfish»' | sudo chpasswd",
            "smbclient //nas/docs -U sam%«swordfish»",
            "CREATE USER a IDENTIFIED WITH mysql_native_password BY '«swordfish»';",
            "create user a identified by '«hunter2»'; -- a row is identified by 'nickname'",
            "requirepass «swordfish»\npassword «hunter2»\npassword rotation\n",
            "storePassword '«swordfish»'",
            "The password for admin is «Falcon2931».",
            "I reset the password to \"«swordfish»\" today.",
            "https://hooks.example.com/webhook/«Tq7vLm2xRz9kZk4mWp8sNc2v»",
            "https://iot.example.com/api/v1/«Tq7vLm2xRz9kZk4mWp8s»/telemetry",
        ],
    );
}

#[test]
fn a_plain_word_goes_only_where_a_sentence_gives_it_as_the_password() {
    assert_marked(
        &mut redactor(),
        [
            "The password is «sunshine».",
            "my wifi password is «Marigold», see you there",
            "Your temporary password is: «marigold»\n",
            "I changed the password to «marigold».",
            "The password for the admin account was «swordfish!»",
            "The password is incorrect. The password was rejected. Your password is wrong, sorry.",
            "The password is optional; the password is stored in a vault. The password is case-sensitive.",
            "If the password is garbage, stop. Send the password to support.",
        ],
    );
}

#[test]
fn a_number_goes_if_it_is_a_password_and_its_json_stays_valid() {
    let record = |password| json!([{ "password": password }, { "key": "DB_PASSWORD", "value": password }]);
    for print in [serde_json::to_string, serde_json::to_string_pretty] {
        let (input, expected) =
            (print(&record(json!(482_913))).unwrap(), print(&record(json!(MARKER))).unwrap());
        assert_eq!(in_each_way(&mut redactor(), &input), [&*expected; 3]);
    }
    assert_marked(
        &mut redactor(),
        [r#"{"min_password":8,"password_changed":1700000000,"ER_BAD_PASSWORD":1045,"token":48291345}"#],
    );
}

#[test]
fn a_password_hash_goes_whole() {
    let rng = &mut Rng::with_seed(1);
    let mut random = |length: usize| draw(rng, ALNUM, length);
    let hashes = [
        format!("$2b$12${}./{}", random(30), random(21)),
        format!("$1${}${}", random(8), random(22)),
        format!("$6$rounds=5000${}${}", random(16), random(86)),
        format!("$y$j9T${}${}", random(22), random(43)),
        format!("$P$B{}", random(30)),
        format!("$argon2id$v=19$m=65536,t=3,p=4${}${}", random(22), random(43)),
        format!("$pbkdf2-sha256$29000${}${}", random(22), random(43)),
        format!("pbkdf2_sha256$600000${}${}=", random(22), random(43)),
        format!("scrypt:32768:8:1${}${}", random(16), random(64)),
        format!("SCRAM-SHA-256$4096:{}==${}=:{}=", random(22), random(43), random(43)),
        format!("{{SSHA}}{}", random(32)),
        format!("{{SSHA512}}{}", random(96)),
        format!("{{PBKDF2_SHA256}}{}", random(64)),
        "*2470C0C06DEE42FD1618BB99005ADCA2EC9D1E19".to_owned(),
        format!("AQAAAAIAAYagAAAAE{}==", random(65)),
    ];
    let rows = ["[(1, 'ada', '«§»')]", "root:«§»:19000:0:99999:7:::\n", "1|ada|«§»|x\n", "1,«§»,x"];
    assert_marked(&mut redactor(), hashes.iter().flat_map(|hash| rows.map(|row| row.replace('§', hash))));
    assert_marked(&mut redactor(), [format!("{{'password_hash': '«{}»'}}", draw(rng, HEX, 64))]);
}

#[test]
fn personal_numbers_go_by_their_form_and_checksum() {
    let numbers = [
        "219-09-9999",
        "219 09 9999",
        "DE89370400440532013000",
        "GB82 WEST 1234 5698 7654 32",
        "NO9386011117947",
        "nl91abna0417164300",
        "+14155550132",
        "+1 (415) 555-0132",
        "+44 20 7946 0958",
        "+44 (0)20 7946 0958",
        "+33 6 39 98 12 34",
        "+49-30-23125000",
        "+353 20 912 3456",
    ];
    let places = ["«§»", "Reach «§».", "7,«§»,x\n", "{\"a\":\"«§»\"}", r"a\n«§»\n"];
    assert_marked(
        &mut redactor(),
        numbers.iter().flat_map(|number| places.map(|place| place.replace('§', number))),
    );
    assert_marked(&mut redactor(), ["{\"ssn\": \"«219099999»\"}", "«+44 20 7946 0958» 12:30"]);
    assert_marked(
        &mut redactor(),
        [
            "000-12-3456 666-12-3456 912-12-3456 219-00-9999 1219-09-9999 A-219-09-9999",
            "DE89370400440532013001 XX89370400440532013000 DE893704004405320130001",
            "10:00:00 +0100 x+14155550132 +1700000000 +2147483647 +3.14159265358 1e+441234567890",
            "+2024-01-15 10 done\n+192.168.100.200\n@@ -1,3 +1,4 @@",
        ],
    );
}

#[test]
fn a_secret_in_both_the_text_and_the_structured_content_counts_once() {
    let content = json!({ "a": example("npm-token"), "b": "sam@example.com", "c": "sam@example.com", "password": "a\"b9 x!" });
    let result = json!({ "result": { "content": [{ "text": format!("{content} bo@example.com") }], "structuredContent": content } });
    let line = result.to_string();
    let document = Document::parse(line.as_bytes(), Dialect::Lenient).unwrap();
    let expected = [("npm-token".into(), 1), ("email".into(), 3), ("password".into(), 1)];
    for redacted in [redactor().redact_message(&document, "tools/call"), redactor().redact_for_log(&document)]
    {
        assert_eq!(redacted.unwrap().findings, expected.clone().into());
    }
}
