//! What redaction must leave whole.

use fastrand::Rng;
use mcpwire_engine::redact::MARKER;
use serde_json::{Value, json};

use crate::texts::{NAMED, PASSWORDS};
use crate::{ALNUM, assert_marked, draw, example, in_each_way, message, redactor};

#[test]
fn what_only_looks_like_an_address_stays() {
    assert_marked(
        &mut redactor(),
        [
            "ssh ubuntu@bastion.acme.com",
            "$ ssh -i key.pem -p 2222 -J sam@jump.acme.com ubuntu@db.acme.com uptime",
            "scp a deploy@web1.acme.io:/srv",
            "rsync -av dist/ deploy@web1.acme.io:site",
            "sftp backup@files.acme.org",
            "ubuntu@web1.acme.io:~$ ls",
            "deploy@web1.acme.io: Permission denied (publickey).\nsam@db.acme.com's password:",
            "ansible -i ubuntu@web1.acme.io, all",
            "out = hidden@weights.data + mat@vec.real",
            "out = q@k.mT",
            "y = x@self.weight + a@b.data + q@keys.transpose(-2, -1)",
            "chacha20-poly1305@openssh.com,curve25519-sha256@libssh.org",
            "For ssh access write to «sam@acme.com»: or «a@b.co».",
            "ssh-keygen -t ed25519 -C «sam@acme.com»",
        ],
    );
}

#[test]
fn captions_and_translations_stay() {
    let captions = [
        "Passwort",
        "Mot de passe",
        "Contraseña",
        "Wachtwoord",
        "Senha",
        "Kata sandi",
        "Salasana",
        "Пароль",
        "密码",
        "Neues Passwort eingeben",
        "Password is required",
        "must have at least 8 characters",
    ];
    let places = [
        "\"password\": \"§\",",
        "password: '§'",
        "password: §\n",
        "password=§\n",
        "<string name=\"password\">§</string>",
    ];
    assert_marked(
        &mut redactor(),
        captions.iter().flat_map(|caption| places.map(|place| place.replace('§', caption))),
    );
    assert_marked(&mut redactor(), ["{\"secret\": \"Geheimnis\", \"forgotPassword\": \"Vergessen?\"}"]);
}

#[test]
fn code_stays_even_if_it_is_minified() {
    assert_marked(
        &mut redactor(),
        [
            "u.credentials=this.crossOrigin===\"anonymous\"?\"same-origin\":\"include\",u.headers=this.requestHeader",
            "y.defines.HORIZONTAL_PASS=1;const y=new Fn;",
            "HORIZONTAL_PASS=1;const y",
            "@type password: L{bytes}\nSECRET_KEY=config['secret_key'],\npassword1 = data.get(\"password1\")\n",
            "{password:e.pw1,user:t}",
            "the password is incorrect\n",
            "function(e,t){e.password=t.pw1||n2,e.API_TOKEN=r9(t)&&!0}",
            "let a={password:e?.p1??t,secret:x2$.k};return!0===a",
            "password = form.get(\"pw1\")\npassword = args[1] if args else None\nsecret = b64d(x[2:])\n",
            "    username, password, host,\n    name, port, path,\n",
            "| Option | Type |\n|---|---|\n| password | string |\n| hostname | string |\n",
            "Password\n--------\nChoose one.\n",
            "[[\"password\", \"The Word\"], [\"username\", \"The Name\"]]",
            "src/main.rs:1234:crate:redact:find\nfe80:1234:ab:cd:ef01\n",
            "function(e){return fetch(\"/v1?api_key=«Tq7vLm2xRz9kZk4mWp8s»\"),e&&!0}",
        ],
    );
}

#[test]
fn json_inside_a_text_stays_json() {
    let card = 4_111_111_111_111_111_u64;
    let hidden = |card: Value| json!({ "card": card, "cards": [card, "x", card], "note": "1, §, 2".replace('§', card.to_string().trim_matches('"')) });
    let forms: [fn(&Value) -> String; 3] = [
        Value::to_string,
        |value| format!("{value:#}"),
        |value| json!({ "body": json!({ "card": value["card"] }).to_string() }).to_string(),
    ];
    for form in forms {
        assert_eq!(
            in_each_way(&mut redactor(), &form(&hidden(json!(card)))),
            [(); 3].map(|()| form(&hidden(json!(MARKER))))
        );
    }
    let rng = &mut Rng::with_seed(1);
    let alphabet = format!("{ALNUM}\"\\'{{}}[],: \n");
    for template in NAMED.iter().chain(PASSWORDS).cycle().take(3000) {
        let text = template.replace('§', &draw(rng, &alphabet, 24));
        let document = json!({ "a": [text, 1], "password": draw(rng, &alphabet, 12), "b": text }).to_string();
        let output = crate::text(&mut redactor(), &document);
        assert!(serde_json::from_str::<Value>(&output).is_ok(), "{document}\n{output}");
    }
}

#[test]
fn task_and_elicitation_ids_stay() {
    let id = example("jwt");
    let elicitation = json!({ "mode": "url", "elicitationId": id, "url": "https://example.com/" });
    for line in [
        json!({ "error": { "code": -32042, "data": { "elicitations": [elicitation] } } }),
        json!({ "error": { "code": -32602, "data": { "taskId": id } } }),
        json!({ "result": { "task": { "taskId": id }, "_meta": { "io.modelcontextprotocol/related-task": { "taskId": id } } } }),
        json!({ "method": "notifications/elicitation/complete", "params": { "elicitationId": id } }),
    ] {
        assert_eq!(message(&mut redactor(), "tools/call", &line.to_string()), line.to_string());
    }
}

#[test]
fn redacted_uris_stay_distinct() {
    let list = |uris: [String; 5]| {
        json!({ "result": { "resources": uris.map(|uri| json!({ "uri": uri })) } }).to_string()
    };
    let uris = [
        "mail:///a@example.com",
        "mail:///b@example.com",
        "mail:///a@example.com",
        "a@example.com:1",
        "b@example.com:1",
    ];
    let expected = ["mail:///§", "mail:///§#2", "mail:///§", "redacted:§", "redacted:§#3"];
    assert_eq!(
        message(&mut redactor(), "resources/list", &list(uris.map(String::from))),
        list(expected.map(|uri| uri.replace('§', MARKER)))
    );
}

#[test]
fn code_that_handles_a_password_stays() {
    assert_marked(
        &mut redactor(),
        [
            "const{password:e,apiKey:t,token:n}=r;return{password:e1,secret:t2}\n",
            "if (typeof this.password === 'function') {",
        ],
    );
}

#[test]
fn a_login_stays_in_quotes_on_a_continued_line_and_in_a_prompt() {
    assert_marked(
        &mut redactor(),
        [
            "ssh \"deploy@web.acme.io\" ls",
            "ssh -o BatchMode=yes \\\n  deploy@web.acme.io uptime",
            "[root@web1.acme.io ~]# ls",
            "z = x@self.fc",
            "write to \"«deploy@acme.io»\" or [«ops@acme.io» today]",
        ],
    );
}
