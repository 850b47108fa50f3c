//! The members and columns that the user names. What is in `«»` must go.

use mcpwire_engine::redact::{MARKER, Redactor, Rules, RulesError};
use serde_json::json;

use crate::{assert_marked, behind_gutters, in_each_way, message, structured_by};

fn hiding(fields: &str) -> Redactor {
    Redactor::new(&Rules { fields: fields.split(',').map(String::from).collect(), ..Rules::default() })
        .unwrap()
}

#[test]
fn a_field_goes_in_every_shape() {
    let listings = [
        "name: Ada\ndob: «10 December 1815»\nphone: '«555 0132»'\nphone_type: home\n",
        "dob: |\n  «10 December 1815»\nname: Ada\n",
        "DOB=«1815-12-10»\nadobe=1\n",
        "id,dob,name,phone\n1,«1815-12-10»,Ada,\"«555,0132»\"\n2,«x»,Bo,\n",
        "dob\tname\n«1815-12-10»\tAda\n",
        "| name | DOB |\n|--|--|\n| Ada | «1815-12-10» |\n",
        " dob        | name\n------------+-----\n «1815-12-10» | Ada\n(1 row)\n",
        "- value: «1815-12-10»\n  name: dob\n- name: city\n  value: London\n",
        "{\n  \"dob\": \"«1815-12-10»\",\n  \"id\": 1\n}\n",
    ];
    assert_marked(&mut hiding("dob, phone"), listings.iter().flat_map(|listing| behind_gutters(listing)));
    assert_marked(
        &mut hiding("dob,phone"),
        [
            "[{'id': 1, 'dob': '«1815-12-10»', 'phone': \"«it's 5»\"}]",
            "User(id=1, dob=«datetime.date(1815, 12, 10)», phone='«5»')",
            "seen id=1 dob=«1815-12-10» phone=«555 0132» ok=1",
            "<User id=1 dob=«1815-12-10»>",
            "OrderedDict([('dob', '«1815-12-10»'), ('id', 1)]) [('dob', 'phone')]",
            "<field><name>dob</name><value>«1815-12-10»</value></field>",
            "COPY users (id, dob) FROM stdin;\n1\t«1815-12-10»\n\\.\n",
            "   id         dob\n0   1  «1815-12-10»\n",
            "[{'note': 'phone=«1»', 'n': 10}, {'note': 'ask for dob:', 'n': 4}, ('dob=«1815»',)]",
            "{'phone:1': '«(555) 111-3333, x2»'}",
            "dob:\n \n \n",
            "dob: «+»\n \n",
            "id=1 dob:«b»",
            "id=1 dob=«r#»",
            "/users?dob=«1815-12-10»&page=2",
            "<user dob=\"«1815»\"><phone>«555 0132»</phone></user>",
            "-[ RECORD 1 ]--\nname | Ada\ndob  | «1815-12-10»\nid   | 1\n",
            "dob\n«1815-12-10»\n«1906-12-09»\n",
            "@@ -0,0 +1,2 @@\n+name,dob\n+Ada,«1815-12-10»\n",
            "{\"columns\":[\"users.dob\",\"id\"],\"rows\":[[\"«1815-12-10»\",1]]}",
            "{\"key\":\"dob\",\"value\":\"«1815-12-10»\"}",
            "d\x1b[31mob\x1b[m: «1815-12-10»\n",
            "CREATE TABLE t (dob TEXT, phone TEXT); select dob, phone from t; the phone rang",
        ],
    );
    assert_eq!(
        crate::text(&mut hiding("phone"), "- phone:\n    home: 1\n    work: 2\n  id: 3\n"),
        format!("- phone:\n    {MARKER}\n  id: 3\n")
    );
}

#[test]
fn a_field_of_any_type_becomes_a_string() {
    for value in [
        json!(18151210),
        json!(-1.5),
        json!(true),
        json!(null),
        json!(["a", [1]]),
        json!({ "a": "}\n" }),
        json!("x"),
    ] {
        let record =
            |dob| json!({ "user": { "dob": dob, "id": 1 }, "columns": ["id", "dob"], "rows": [[1, dob]] });
        let (input, expected) = (record(&value), json!(MARKER));
        let expected = record(&expected);
        assert_eq!(structured_by(&mut hiding("dob"), &input), expected);
        assert_eq!(
            in_each_way(&mut hiding("dob"), &input.to_string()),
            [(); 3].map(|()| expected.to_string())
        );
        assert_eq!(
            in_each_way(&mut hiding("dob"), &format!("{input:#}")),
            [(); 3].map(|()| format!("{expected:#}"))
        );
    }
    let repr = |dob: &str| format!("[{{'dob': {dob}, 'id': 1}}]");
    assert_eq!(
        crate::text(&mut hiding("dob"), &repr("datetime.date(1815, 12, 10)")),
        repr(&format!("'{MARKER}'"))
    );
}

#[test]
fn a_name_matches_in_any_case_and_with_any_joints() {
    let cases = [
        "{'dateOfBirth': '«1»', 'DATE-OF-BIRTH': '«1»', 'Date of birth': '«1»', 'home_phone': '«1»', 'date': '1'}",
    ];
    assert_marked(&mut hiding("date_of_birth,*phone"), cases);
    let error = Redactor::new(&Rules { fields: vec!["dob;phone".into()], ..Rules::default() }).err();
    assert_eq!(error, Some(RulesError::BadField("dob;phone".into())));
}

#[test]
fn the_protocols_own_members_are_no_fields() {
    let mut redactor = hiding("name,text,id,content,description,structuredContent");
    let line = |name: &str, mail: &str| {
        let content = json!([{ "type": "text", "text": format!("hello {mail}") }]);
        json!({ "id": 1, "result": { "content": content, "structuredContent": { "name": name } } })
            .to_string()
    };
    assert_eq!(message(&mut redactor, "tools/call", &line("Ada", "sam@example.com")), line(MARKER, MARKER));
    let tools = json!({ "result": { "tools": [{ "name": "a", "description": "b", "inputSchema": { "properties": { "name": {} } } }] } });
    assert_eq!(message(&mut redactor, "tools/list", &tools.to_string()), tools.to_string());
}
