//! Secrets that only a language, a command or the shape of their lines gives away. What is in `«»` must go.

use fastrand::Rng;
use serde_json::json;

use crate::{ALNUM, HEX, armor, assert_marked, draw, redactor};

#[test]
fn a_short_password_goes_from_sql_and_code() {
    assert_marked(
        &mut redactor(),
        [
            "CREATE USER scott IDENTIFIED BY '«tiger»';",
            "create user scott\n  identified by «tiger» default tablespace users;",
            "alter user scott identified by \"«tiger»\";",
            "GRANT ALL ON shop.* TO 'a'@'%' IDENTIFIED WITH 'caching_sha2_password' BY '«tiger»';",
            "alter role app with encrypted password '«tiger»';",
            "CREATE LOGIN app WITH PASSWORD = N'«tiger»';",
            "SET PASSWORD FOR 'a'@'%' = PASSWORD('«tiger»');",
            "update users set password='«tiger»' where id = 1",
            "password = \"«tiger»\"",
            "CREATE USER a IDENTIFIED BY RANDOM PASSWORD; CREATE USER b IDENTIFIED BY :pw; CREATE USER c IDENTIFIED BY '%s';",
            "Each row is identified by name. Rows are identified by 'name'.",
            "password = \"none\"; password = 'text'",
        ],
    );
}

#[test]
fn a_plain_word_goes_where_only_a_password_can_stand() {
    assert_marked(
        &mut redactor(),
        [
            "db:\n  password: «tiger»\n",
            "curl --user bob:«swordfish» https://example.com; curl -ubob:«swordfish» https://example.com",
            "wget --password «swordfish» https://example.com",
            "net user ann «swordfish» /add && NET USER \"Bo Peep\" \"«sword fish»\" /domain\nnet user ann «Falcon2931»",
            r"net use Z: \\nas\docs /user:ann «swordfish»",
            "net user growth slowed\nnet user ann * /add\nnet user ann /delete\nnet use Z: /delete",
            r#"<input type="password" name="pw" value="«swordfish»"><input value='«letmein»' id=a type='password'>"#,
            r#"<input type="password" name="pw" value=""><input type="submit" value="Continue">"#,
            "echo «swordfish» | sudo -S ls",
            "echo -n '«swordfish»' | docker login -u bob --password-stdin",
            "new NetworkCredential(\"bob\", \"«swordfish»\"); get(url, auth=('bob', '«swordfish»'))",
            "User.builder().password(\"«swordfish»\")",
            "docker run -u app:staff image; echo $PW | sudo -S ls; the --password option is optional",
            "  password: string\n  password: str\nForm::password('current')",
        ],
    );
}

#[test]
fn the_password_goes_from_an_oracle_logon() {
    assert_marked(
        &mut redactor(),
        [
            "sqlplus scott/«tiger»@orcl",
            "sqlplus -S -L scott/«tiger»@//db.example.com:1521/orcl @report.sql",
            "sqlplus \"sys/«Falcon#29» as sysdba\"",
            "sqlplus scott/\"«ti@ger»\"@orcl",
            "expdp system/«tiger»@orcl schemas=hr; rman target sys/«tiger»@orcl; sqlldr userid=hr/«tiger»@orcl",
            "SQL> connect hr/«tiger»@pdb1",
            "url=jdbc:oracle:thin:scott/«tiger»@db:1521:orcl",
            "sqlplus / as sysdba; sqlplus /nolog; sqlplus $USER/$PASS@db; sqlplus username/password@db",
            "uses: actions/checkout@v4\nnpm install scope/package@latest\ngo get example.com/tool@master",
        ],
    );
}

#[test]
fn the_plain_text_of_a_secure_string_goes() {
    assert_marked(
        &mut redactor(),
        [
            "$p = ConvertTo-SecureString \"«swordfish»\" -AsPlainText -Force",
            "(convertto-securestring -String '«sword fish 9»' -asplaintext -force)",
            "ConvertTo-SecureString -AsPlainText -Force -String «Falcon2931!»",
            "$p = '«swordfish»' | ConvertTo-SecureString -AsPlainText -Force",
            "ConvertTo-SecureString $plain -AsPlainText; $env:PW | ConvertTo-SecureString -AsPlainText -Force",
            "ConvertTo-SecureString (Get-Content a.txt) -AsPlainText\nConvertFrom-SecureString value -AsPlainText",
        ],
    );
}

#[test]
fn a_hash_goes_with_all_of_its_prefix() {
    let rng = &mut Rng::with_seed(1);
    let (salt, digest) = (draw(rng, HEX, 128).to_uppercase(), draw(rng, HEX, 128).to_uppercase());
    assert_marked(
        &mut redactor(),
        [
            format!("password_pbkdf2 root «grub.pbkdf2.sha512.10000.{salt}.{digest}»\n"),
            format!("1,admin,«$wp$2y$10${}»,x", draw(rng, ALNUM, 53)),
            "grub.pbkdf2.sha512.10000.SALT.HASH and $wp$query".to_owned(),
        ],
    );
}

#[test]
fn the_default_of_a_secrets_variable_goes() {
    assert_marked(
        &mut redactor(),
        [
            "os.getenv(\"DB_PASSWORD\",\"«swordfish»\")",
            "os.environ.get('DB_PASSWORD', default='«swordfish»')",
            "os.getenv('DB_PASSWORD') or '«swordfish»'",
            "'password' => env('DB_PASSWORD', '«swordfish»'),",
            "ENV.fetch(\"DB_PASSWORD\") { \"«swordfish»\" }",
            "ENV.fetch(\"DB_PASSWORD\") do \"«swordfish»\" end",
            "os.getenv(\n    \"API_KEY\",\n    \"«swordfish»\",\n)",
            "ENV['DB_PASSWORD'] || '«swordfish»'",
            "process.env.DB_PASSWORD ?? \"«swordfish»\"",
            "getenv('DB_PASSWORD') ?: '«swordfish»'",
            "env::var(\"DB_PASSWORD\").unwrap_or_else(|_| \"«swordfish»\".into())",
            "System.getProperty(\"db.password\", \"«swordfish»\")",
            "password = getenv(\"PG\", \"«swordfish»\")",
            "password: <%= ENV.fetch(\"PG\") { \"«swordfish»\" } %>\n",
            "{ password: process.env.PG || '«swordfish»' }",
            "os.getenv(\"DB_PASSWORD\", \"\"), os.getenv(\"DB_PASSWORD\", \"changeme\"), getenv(\"PASSWORD_FILE\", \"passfile\")",
            "API_TOKEN = parser.get('default', 'vendor_api_token_name')",
            "fields = (\"password\", \"nickname\"); rename(\"password\", \"passcode\"); getenv(\"DB_HOST\", \"postgres\")",
        ],
    );
}

#[test]
fn a_password_goes_whole_with_both_kinds_of_quote_in_it() {
    assert_marked(
        &mut redactor(),
        [
            r#"{"password": "«it's \"mine\" now»"}"#,
            r#"{"password": "«it's\"mine»"}"#,
            r#"password = '«it\'s "mine"»'"#,
            r#"password = '«ab\'cd"ef»'"#,
            "DB_PASSWORD=«it's\"mine\"»\nA=b",
            "DB_PASSWORD=«it's \"mine\" now»\nA=b",
            "password: «ab'cd\"ef»\n",
            "password = «don't say \"fish\"»\n",
            r#"CREATE USER a PASSWORD '«it''s "mine"»';"#,
            r#"DB_PASSWORD='«it'\''s"mine»' ./run"#,
            r#"print("password: " + name + "'s")"#,
            r#"{"password": "Type \"your password\" here"}"#,
        ],
    );
}

#[test]
fn lines_from_the_middle_of_a_key_go() {
    let rng = &mut Rng::with_seed(1);
    let excerpts = [
        "@@ -5,3 +5,3 @@\n «§\n-§\n+§\n §»\ndiff --git a/b b/b\n",
        "@@ -5,3 +5,3 @@ «§\n §\n+§»\n",
        "@@ -5,3 +5,4 @@ tls:\n     «§\n     §»\n+  port: 443\n",
        "7:«§»\n",
        "keys/server.key:«§»\nREADME:1:see the key\n",
        "id_rsa-3-«§\nid_rsa:4:§\nid_rsa-5-AbCd0w==»\n",
        "     7\t«§\r\n     8\t§»\r\n",
        "^7b32b03 (Ann 2026-01-02 13:49:23 +0000 4) «§\n^7b32b03 (Ann 2026-01-02 13:49:23 +0000 5) §»\n",
        "«§\n§»\n",
        "«§\n§»",
    ];
    for width in [64, 70] {
        let mut fill = |excerpt: &str| -> String {
            excerpt.split_inclusive('§').map(|part| part.replace('§', &draw(rng, ALNUM, width))).collect()
        };
        let excerpts = excerpts.map(&mut fill);
        assert_marked(&mut redactor(), excerpts[..7].iter().map(|text| json!({ "out": text }).to_string()));
        assert_marked(&mut redactor(), excerpts);
    }
}

#[test]
fn lines_of_a_certificate_a_digest_or_an_attachment_stay() {
    let rng = &mut Rng::with_seed(1);
    let mut lines = |alphabet: &str, width: usize| [(); 3].map(|()| draw(rng, alphabet, width)).join("\n");
    let certificate = armor("CERTIFICATE", &(lines(ALNUM, 64) + "\nAbCd0w=="));
    let (head, tail) = (&certificate[..certificate.find("AbCd").unwrap()], &certificate[28..]);
    let others = [lines(HEX, 64), lines(ALNUM, 76), format!("integrity: sha384-{}", &lines(ALNUM, 64)[..64])];
    for text in [&certificate, head, tail].into_iter().chain(others.iter().map(String::as_str)) {
        let behind = |gutter: &str| text.lines().map(|line| format!("{gutter}{line}\n")).collect::<String>();
        assert_marked(&mut redactor(), ["", "+", "ca.pem:12:"].map(behind));
    }
}

#[test]
fn a_password_is_known_by_its_subcommand() {
    assert_marked(
        &mut redactor(),
        [
            "redis-cli -h cache AUTH «swordfish»",
            "valkey-cli auth ann '«sword fish»' && echo done",
            "redis-cli AUTH '«sword fish»' | tee a",
            "127.0.0.1:6379> AUTH «Zq81kLmwx7Tp»\nOK\n",
            "rabbitmqctl add_user ann «swordfish»",
            "sudo rabbitmqctl -n rabbit@db change_password 'ann' '«sword fish»'",
            "rabbitmqctl authenticate_user ann «swordfish»",
            "lftp -u ann,«swordfish» ftp.example.org",
            "rabbitmqctl add_user annabelle\nrabbitmqctl add_user USER PASSWORD\nrabbitmqctl list_users --silent always",
            "redis-cli AUTH $PASSWORD\ngh auth status\nlftp -u annabelle ftp.example.org\ntop -u root,daemon",
        ],
    );
}

#[test]
fn a_password_may_be_an_item_in_a_list_of_arguments() {
    assert_marked(
        &mut redactor(),
        [
            "args:\n  - --password\n  - «Tq7vLm2xRz9k»\n  - --token\n  - --verbose\n",
            r#"subprocess.run(["unzip", "-P", "«swordfish»", "a.zip"])"#,
            "ENV DB_PASSWORD «hunter2»\n",
            "['mysql', '-u', 'root', '-P', '3306']",
        ],
    );
}

#[test]
fn a_password_of_several_words_goes_whole() {
    assert_marked(
        &mut redactor(),
        [
            "App password: «wxrt plmk qazn vbgh»\n",
            "Wrong password: access denied\n",
            "passwd:         files systemd\n",
            "psk=\"«orange tiger window piano»\"\n",
            "curl -u \"bob:«wxrt plmk qazn vbgh»\" https://a.example\n",
            "export SMTP_PASSWORD=«wxrt\\ plmk\\ vbgh»\n",
        ],
    );
}

#[test]
fn a_comparison_may_end_a_condition() {
    assert_marked(&mut redactor(), ["if \"«Tq7vLm2xRz9k»\" == password:\n"]);
}
