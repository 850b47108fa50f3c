//! Tables with no delimiter between their cells: HTML's, and those that are only aligned. What is in `«»` must go.

use mcpwire_engine::redact::{Redactor, Rules};
use serde_json::json;

use crate::{assert_marked, behind_gutters, redactor};

const HTML: &[&str] = &[
    "<table><tr><th>id</th><th>password</th></tr><tr><td>1</td><td>«tiger»</td></tr></table><td>after</td>",
    "<TABLE>\n<TR><TH>API Key<TH>name\n<TR><TD>«swordfish»<TD>Adeline\n<TR><TD>NULL<TD>Bo\n</TABLE>\n",
    "<table border=1>\n  <thead>\n    <tr>\n      <th></th>\n      <th>api_key</th>\n    </tr>\n  </thead>\n  <tbody>\n    \
     <tr>\n      <th>first</th>\n      <td>«swordfish»</td>\n    </tr>\n  </tbody>\n</table>\n",
    "<table>\n<tr><td><b>user</b></td><td><b>Password Hash</b></td></tr>\n\
     <tr><td>Adeline</td><td><code>«5f4dcc3b5aa765d61d8327deb882cf99»</code></td></tr>\n</table>\n",
    "<tr><th colspan=2>name</th><th>password</th></tr>\n<tr><td>Ada</td><td>Lovelace</td><td>«a&amp;b c»</td></tr>\n",
    "<tr><th>team<th>password<th>name\n<tr><td rowspan='2'>ops<td>«tiger»<td>Ada\n<tr><td>«letmein»<td>Bob\n<tr><td>dev<td>«lion»\n",
    "<table>\n<tr><td>DB_PASSWORD</td><td>«Tq7vLm2xRz9k»</td></tr>\n<tr><th>host</th><td>Zk4mWp8sNc2v</td></tr>\n</table>\n",
];

const ALIGNED: &[&str] = &[
    "   id first name password   role\n0   1      Ada L    «tiger»  admin\n1  22         Bo  «hunter2»      x\n\
     2   3         Cy    «a b c»    NaN\n",
    " id first name password  role\n  1      Ada L    «tiger» admin\n 22         Bo  «hunter2»     x\n",
    "   first name password   role\nid                           \n1       Ada L    «tiger»  admin\n",
    "  password\n0    «tiger»\n1  «hunter2»\n",
    "       api_key    name\nada  «swordfish»  Adelie\nbo     «letmein»       B\n\n[2 rows x 2 columns]\n",
    "   id  name    password\n0  1  Ada  «swordfish»\n1  2  Bo Peep  «let me in»\nthat is all\n",
];

#[test]
fn a_column_loses_its_cells_behind_any_gutter_and_in_a_string() {
    let tables = || HTML.iter().chain(ALIGNED);
    assert_marked(&mut redactor(), tables().flat_map(|table| behind_gutters(table)));
    assert_marked(&mut redactor(), tables().map(|table| json!({ "stdout": table }).to_string()));
}

#[test]
fn a_cell_may_have_lines_of_its_own() {
    let table = "<tr>\n <th>\n  password\n </th>\n</tr>\n<tr>\n <td>\n  «swordfish»\n </td>\n</tr>\n";
    assert_marked(&mut redactor(), [table]);
}

#[test]
fn a_field_loses_its_cells_too() {
    let rules = Rules { fields: vec!["date_of_birth".into()], ..Rules::default() };
    assert_marked(
        &mut Redactor::new(&rules).unwrap(),
        [
            "<tr><th>id</th><th>Date of birth</th></tr><tr><td>1</td><td>«3 May 1980»</td></tr>",
            "<tr><th>Date of birth</th><td>«3 May 1980»</td></tr>",
            "   id date of birth name\n0   1    «3 May 1980»  Ada\n",
        ],
    );
}

#[test]
fn what_only_describes_a_password_or_lines_up_by_chance_stays() {
    assert_marked(
        &mut redactor(),
        [
            "<table><tr><th>Option</th><th>Use</th></tr><tr><td>password</td><td>What to log in with</td></tr>\
             <tr><td>hostname</td><td>string</td></tr></table>",
            "<table><tr><td>password</td><td>string</td></tr><tr><td>hostname</td><td>string</td></tr></table>",
            "<table><tr><th>Password policy</th></tr><tr><td>strict</td></tr></table><p>password</p><td>hello</td>",
            "password    object\nusername    object\n",
            "    password  string\n    username  []byte\n",
            "    user password\n    host hostname\n",
            "   id password changed\n0   1        yesterday\n",
            "  Choose a password\n1  Open the settings page\n",
        ],
    );
}

#[test]
fn an_empty_cell_a_blank_line_or_a_short_row_does_not_end_a_table() {
    let tables = [
        "id  name  password      city\n--  ----  ------------  ----\n1         «Tq7vLm2xRz9k»  Oslo\n2   Åsa                 Bergen\n\
         3         «let me in»\n",
        "id,name,password\n1,Bob,«tiger»\n\n2,Amy,«letmein»\n\nid,item,colour\n1,hat,green\n",
        "id,name,password\n1,Bob\n2,Amy,«letmein»\n",
        "| Host | Password (prod) | API Key (old) |\n|---|---|---|\n| db | «tiger» | «letmein» |\n",
    ];
    assert_marked(&mut redactor(), tables.iter().flat_map(|table| behind_gutters(table)));
    assert_marked(
        &mut redactor(),
        [
            "id,password\r\r\n1,«tiger»\r\r\n2,«letmein»\r\r\n",
            "id,password\n1,«tiger»\n\nThat is 1 row, thanks\n",
        ],
    );
}

#[test]
fn nine_digits_go_in_a_column_of_social_security_numbers() {
    assert_marked(
        &mut redactor(),
        [
            "id,ssn,password\n536228146,«536228145»,«tiger»\n",
            " name | Social Security Number \n------+------------------------\n bob  | «536228145»\n",
            r#"{"columns":["name","user_ssn"],"rows":[["b","«536228145»"]]}"#,
            r#"{"socialSecurityNumber":"«536228145»","social_id":"536228146"}"#,
        ],
    );
}

#[test]
fn other_text_with_as_many_commas_is_no_row() {
    assert_marked(
        &mut redactor(),
        [
            "user,password\nal,«tiger»\n\n{\"ok\":true,\"rows\":1}\n",
            "id,user,password\n1,al,«tiger»\n1 row exported, 0 skipped, 0 errors\n",
            "SELECT id, password, email\nFROM users, roles, teams\n",
            "id|user|password\n1|alice|«Tq7vLm2xRz9k»\n",
            "| User | Password (last changed) |\n|---|---|\n| al | 2024-01-01 |\n",
        ],
    );
}
