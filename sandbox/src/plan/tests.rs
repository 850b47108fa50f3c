use std::path::Path;

use super::*;
use crate::host_info::{Need, PathArgument};
use crate::trace::{Link, Traced};
use crate::{Grant, PolicyError, launch, seatbelt};

/// A machine with `/usr`, a policy file, and a data folder that holds the database.
struct Case {
    policy: Policy,
    info: HostInfo,
}

fn folder(path: &str) -> Traced {
    Traced { real: path.into(), kind: Kind::Folder, links: Vec::new() }
}

fn bubblewrap() -> Backend {
    Backend::Bubblewrap { program: "/usr/bin/bwrap".into(), landlock: 9 }
}

fn landlock() -> Backend {
    Backend::Landlock { version: 4, instead_of: "Install it.".into() }
}

/// `grants` are `read PATH`, `write PATH`, or either with an inner name after it.
fn case(grants: &[&str]) -> Case {
    let mut policy = Policy { command: vec!["server".into()], ..Policy::default() };
    let mut info = HostInfo {
        working_folder: "/home/u".into(),
        home: Some(("/home/u".into(), "/home/u".into())),
        program: "/usr/bin/server".into(),
        needs: vec![Need { traced: folder("/usr"), purpose: Purpose::System }],
        private_files: vec![folder("/srv/rules/policy.toml"), folder("/home/u/.local/mcpwire/record.db")],
        private_folders: vec![folder("/home/u/.local/mcpwire")],
        ..HostInfo::default()
    };
    for grant in grants {
        let words: Vec<_> = grant.split(' ').collect();
        let inner = words.get(2).map(PathBuf::from);
        policy.grants.push(Grant { host: words[1].into(), inner, writable: words[0] == "write" });
        info.grants.push(folder(words[1]));
    }
    Case { policy, info }
}

impl Case {
    fn with_argument(mut self, option: &str, path: &str) -> Self {
        self.info.path_arguments.push(PathArgument {
            index: self.policy.command.len(),
            option: option.into(),
            typed: path.replacen('~', "/home/u", 1).into(),
            in_home: below_home(path.as_ref()).map(Into::into),
            traced: folder(&path.replacen('~', "/home/u", 1)),
            parent_exists: true,
        });
        self.policy.command.push(format!("{option}{path}").into());
        self
    }

    fn plan(&self, backend: Backend) -> Result<Plan, SandboxError> {
        Plan::new(&self.policy, &self.info, &backend)
    }

    fn views(&self) -> Vec<String> {
        let views = self.plan(bubblewrap()).unwrap().files.views;
        views.iter().map(|view| format!("{:?} {}", view.access, view.inner.display())).collect()
    }

    fn mistake(&self) -> PolicyError {
        match self.plan(bubblewrap()) {
            Err(SandboxError::Policy(mistake)) => mistake,
            other => panic!("{:?} gave {other:?}", self.policy.grants),
        }
    }
}

#[test]
fn the_nearest_grant_decides_whatever_the_order_of_the_flags() {
    let mut grants = ["read /a/b/c", "write /a/b", "write /a/b", "read /a", "read /a/d"];
    for _ in 0..grants.len() {
        assert_eq!(case(&grants).views(), ["Read /a", "Write /a/b", "Read /a/b/c", "Read /usr"]);
        grants.rotate_left(1);
    }
}

#[test]
fn our_folder_is_hidden_under_every_name_and_cannot_be_moved_aside() {
    let expected = [
        "Read /data",
        "Hidden /data/mcpwire",
        "Write /home/u",
        "Write /home/u/.local",
        "Hidden /home/u/.local/mcpwire",
        "Read /usr",
    ];
    assert_eq!(case(&["write /home/u", "read /home/u/.local /data"]).views(), expected);
}

#[test]
fn a_grant_that_would_show_a_private_file_is_refused() {
    for grant in
        ["read /srv", "write /srv/rules /r", "read /srv/rules/policy.toml", "read /home/u/.local/mcpwire/x"]
    {
        assert!(matches!(case(&[grant]).mistake(), PolicyError::Private { .. }), "{grant}");
    }
    let mut linked = case(&["write /work"]);
    linked.info.private_files[0].links.push(Link { at: "/work/policy".into(), target: "/srv/rules".into() });
    assert!(matches!(linked.mistake(), PolicyError::Private { .. }));
}

#[test]
fn a_grant_through_a_link_that_the_server_can_change_is_refused() {
    let mut case = case(&["write /work", "read /keys"]);
    case.info.grants[1].links.push(Link { at: "/work/docs".into(), target: "/keys".into() });
    assert!(matches!(case.mistake(), PolicyError::ChangeableLink { .. }));
}

#[test]
fn a_file_of_variables_may_be_read_by_the_server_but_not_rewritten() {
    let with_file = |grant| {
        let mut case = case(&[grant]);
        case.info.variable_files.push(folder("/work/.env"));
        case
    };
    assert!(with_file("read /work").plan(bubblewrap()).is_ok());
    assert!(matches!(with_file("write /work").mistake(), PolicyError::ChangeableVariables { .. }));
}

#[test]
fn the_machines_own_folders_can_be_neither_granted_nor_covered() {
    for grant in ["read /", "read /proc/1", "write /dev", "read /run", "read / /host"] {
        assert!(matches!(case(&[grant]).mistake(), PolicyError::TooWide { .. }), "{grant}");
    }
    for grant in ["read /a /", "read /a /usr/a", "read /a /usr", "read /a /proc/a", "read /a /b/../usr"] {
        assert!(matches!(case(&[grant]).mistake(), PolicyError::Collision { .. }), "{grant}");
    }
    assert!(matches!(case(&["read /a /data", "read /b /data"]).mistake(), PolicyError::Collision { .. }));
}

#[test]
fn under_a_mount_the_server_is_told_only_inner_names() {
    let case = case(&["read /home/u/docs /docs"]).with_argument("--root=", "/home/u/docs/a");
    let plan = case.plan(bubblewrap()).unwrap();
    assert_eq!(plan.command, ["/usr/bin/server", "--root=/docs/a"]);
    assert_eq!(plan.working_folder, Path::new("/"));
    assert_eq!(plan.notices, [""; 0]);
}

#[test]
fn an_argument_outside_every_grant_is_named_with_its_flag() {
    let plan =
        case(&["read /a"]).with_argument("", "/a/x").with_argument("", "/b").plan(bubblewrap()).unwrap();
    assert!(matches!(&plan.notices[..], [notice] if notice.contains("--read /b ")), "{:?}", plan.notices);
}

#[test]
fn a_path_in_a_suggested_flag_is_quoted_for_the_shell() {
    let plan = case(&[]).with_argument("", "/my files").plan(bubblewrap()).unwrap();
    assert!(plan.notices[0].contains("add --read '/my files' "), "{:?}", plan.notices);
    let denials = crate::Denials { plan: plan.into(), refusals: Default::default() };
    for (complaint, flag) in
        [("ENOENT: '/a b/$(c)'", "--read '/a b/$(c)' "), ("EROFS: '/a b/c'", "--write '/a b' ")]
    {
        assert!(denials.explain(complaint).unwrap().contains(flag), "{complaint}");
    }
    let mistake = case(&[]).with_argument("", "~/my notes/a.db").mistake().to_string();
    assert!(mistake.contains("add --write '~/my notes'"), "{mistake}");
    let mount = Grant { host: "/my files".into(), inner: Some("/in".into()), writable: true };
    assert_eq!(mount.flag(), "--mount '/my files:/in:rw'");
}

#[test]
fn a_file_that_is_hidden_in_the_servers_code_is_explained_as_such() {
    let mut case = case(&[]);
    case.policy.hide = HidePattern::parse(&["*.pem,app".into(), "/usr/share/key".into()]).unwrap();
    case.info.needs.push(Need { traced: folder("/app/src"), purpose: Purpose::Program });
    let denials =
        crate::Denials { plan: case.plan(bubblewrap()).unwrap().into(), refusals: Default::default() };
    let explain = |path| denials.explain(&format!("EACCES: '{path}'"));
    for path in ["/app/src/a/k.pem", "/usr/share/key"] {
        assert_eq!(explain(path), Some(format!("{path} is hidden by --hide")));
    }
    for path in ["/app/src/a.js", "/app/src/node_modules/a/ca.pem", "/usr/share/ca.pem"] {
        assert_eq!(explain(path), None, "{path}");
    }
}

#[test]
fn gits_complaint_in_a_worktree_is_answered_with_the_whole_history() {
    for (grant, flag) in [("write /tree", "--write"), ("read /tree", "--read")] {
        for backend in [bubblewrap(), landlock()] {
            let mut case = case(&[grant]);
            case.info.worktrees.push(("/tree".into(), "/repo/.git".into()));
            let denials =
                crate::Denials { plan: case.plan(backend).unwrap().into(), refusals: Default::default() };
            for path in ["/repo/.git/worktrees/tree", "/tree/../repo/.git"] {
                let said = denials.explain(&format!("fatal: not a git repository: {path}")).unwrap();
                assert!(said.ends_with(&format!("; {flag} /repo/.git would grant it")), "{said}");
            }
        }
    }
}

#[test]
fn only_locale_certificates_and_named_variables_pass() {
    let mut case = case(&[]);
    let pairs = |names: &[&str]| names.iter().map(|&name| (name.into(), "v".into())).collect();
    case.info.inherited = pairs(&["LC_ALL", "SSL_CERT_FILE", "API_KEY", "GH_TOKEN", "SSH_AUTH_SOCK"]);
    case.info.path = ["/home/u/bin", "/usr/bin"].map(|folder| (folder.into(), folder.into())).into();
    case.policy.variables = pairs(&["GH_TOKEN"]);
    let plan = case.plan(bubblewrap()).unwrap();
    let names: Vec<_> = plan.environment.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["GH_TOKEN", "LC_ALL", "PATH", "SSL_CERT_FILE"]);
    assert_eq!(value_of(&plan.environment, "PATH").unwrap(), "/usr/bin");
}

#[test]
fn what_a_back_end_cannot_enforce_is_refused() {
    let mut listed = case(&[]);
    listed.policy.network = Network::parse(&["example.com".into()]).unwrap();
    let mounted = || case(&["read /a /b"]);
    for case in [listed, mounted(), case(&["read /home/u"]), case(&["write /a", "read /a/b/c"])] {
        assert!(case.plan(bubblewrap()).is_ok());
        assert!(case.plan(landlock()).unwrap_err().to_string().ends_with("use bubblewrap. Install it."));
    }
    assert!(matches!(mounted().plan(Backend::Seatbelt), Err(SandboxError::Unenforceable { .. })));
}

#[test]
fn a_seatbelt_profile_denies_by_default_and_holds_no_path_as_text() {
    let plan = case(&["write /home/u", "read /odd\")(allow"]).plan(Backend::Seatbelt).unwrap();
    let profile = seatbelt::Profile::new(&plan, Path::new("/private/tmp/own"), Some(4000));
    assert!(profile.text.starts_with("(version 1)\n(deny default)\n"));
    assert!(!profile.text.contains("odd") && !profile.text.contains("network-outbound)"));
    assert!(profile.text.contains("(allow network-outbound (remote tcp \"localhost:4000\"))"));
    let place = |rule: &str, path: &str| {
        let number = profile.paths.iter().position(|known| known == Path::new(path)).unwrap();
        profile.text.find(&format!("({rule} (subpath (param \"P{number}\")))")).unwrap()
    };
    // The last rule that matches wins.
    assert!(place("allow file-write*", "/home/u") < place("deny file-write*", "/home/u/.local/mcpwire"));
}

#[test]
fn grants_that_disagree_about_the_same_files_are_refused() {
    for grants in [
        &["read /a", "write /a"][..],
        &["write /a", "read /a /b"],
        &["read /a /b", "write /a /b"],
        &["write /a /x", "read /a/b"],
        &["write /a", "read /a/b", "write /a /x"],
    ] {
        assert!(matches!(case(grants).mistake(), PolicyError::Contradiction { .. }), "{grants:?}");
    }
    for grants in [["write /a", "write /a"], ["write /a", "read /a/b /b"], ["read /a", "write /a/b /b"]] {
        assert!(case(&grants).plan(bubblewrap()).is_ok(), "{grants:?}");
    }
}

#[test]
fn a_seatbelt_server_finds_its_grants_in_its_home_and_cannot_replace_the_links() {
    let case =
        case(&["write /home/u/data", "read /home/u/data/old", "read /home/u/.config/app", "read /srv/x"]);
    let plan = case.with_argument("--root=", "~/data").plan(Backend::Seatbelt).unwrap();
    let own = launch::own_folder(&plan).unwrap();
    let home = own.path().join("home");
    assert_eq!(launch::command(&plan, &home)[1], *format!("--root={}/data", home.display()));

    let profile = seatbelt::Profile::new(&plan, own.path(), None);
    let place = |rule: &str, path: &Path| {
        let number = profile.paths.iter().position(|known| known == path).unwrap();
        profile.text.find(&format!("{rule} (param \"P{number}\")))")).unwrap()
    };
    assert_eq!(plan.home.links.len(), 2);
    for name in ["data", ".config/app"] {
        assert_eq!(std::fs::read_link(home.join(name)).unwrap(), Path::new("/home/u").join(name));
        let denial = place("(deny file-write-unlink (literal", &home.join(name));
        assert!(place("file-write* (subpath", own.path()) < denial);
    }
}

#[test]
fn a_path_into_a_deleted_folder_is_refused_however_it_is_spelled() {
    let is_refused = |word: &str, backend: Backend| {
        let mut case = case(&["write /home/u/data", "write /tmp/kept"]);
        case.policy.grants.push(Grant { host: "/home/u/My Notes".into(), inner: None, writable: true });
        case.info.grants.push(folder("/home/u/My Notes"));
        let refuses = |case: &Case| {
            matches!(case.plan(backend.clone()), Err(SandboxError::Policy(PolicyError::LostData { .. })))
        };
        case.policy
            .variables
            .push(("SETTING".into(), word.trim_start_matches("--db=").trim_start_matches("-d").into()));
        let as_variable = refuses(&case);
        case.policy.variables.clear();
        case.policy.command.push(word.into());
        assert_eq!(refuses(&case), as_variable, "{word}");
        as_variable
    };
    let lost = [
        "~/a.db",
        "--db=~/other/a",
        "$HOME/a",
        "${HOME}/a",
        "~/database",
        "/tmp",
        "/tmp/a.db",
        "/dev/shm/a",
        "~/data,~/other",
        "DB=~/a",
        "sqlite:///~/a.db",
        "sqlite:////tmp/a?mode=rwc",
        r#"{"store": "~/a"}"#,
        r#"{"store":"/tmp/a"}"#,
        "exec server --store \"$HOME/a\"",
        "server /tmp/a.db",
        "-d/tmp/a",
        "-d/tmp/a=b",
        "-d~/other/a",
        "-dsqlite:////tmp/a?mode=rwc",
        "--store:/tmp/a",
        "--store /tmp/a",
        "server -d/tmp/a.db",
    ];
    let kept = [
        "~",
        "~/data",
        "--db=~/data/new/a.db",
        "~/My Notes/a.db",
        "server --db '~/My Notes/a.db'",
        "sqlite:///~/data/a.db",
        "/tmp/kept/a.db",
        "/var/a.db",
        "-d/tmp/kept/a.db",
        "-d~/data/a.db",
        "-odata/tmp/a.db",
        "-F/",
        "~1.2.3",
        "https://example.com/~me/a.json",
        "git@example.com:~/a.git",
        "mkfifo /tmp/pipe; echo $HOME",
    ];
    for backend in [bubblewrap(), landlock(), Backend::Seatbelt] {
        lost.iter().for_each(|word| assert!(is_refused(word, backend.clone()), "{word}"));
        kept.iter().for_each(|word| assert!(!is_refused(word, backend.clone()), "{word}"));
    }
}
