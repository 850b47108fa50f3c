//! Programs that need more than their own file in order to run.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::{fs, thread};

use crate::scene::{BOTH, Machine, PYTHON, SECRET, Scene};

#[track_caller]
fn assert_prints(scene: &Scene, flags: &str, server: &[&str], text: &str) {
    let stderr = scene.start(flags, server).0.wait().stderr;
    assert!(stderr.contains(text) && !stderr.contains(SECRET), "{stderr}");
}

#[test]
#[ignore = "needs bubblewrap and a Java compiler"]
fn java_starts_behind_a_launcher_script_and_uses_the_proxy() {
    let scene = Scene::new(Machine::Bubblewrap);
    let source = r#"public class Main { public static void main(String[] url) throws Exception {
        java.security.MessageDigest.getInstance("SHA-256");
        System.err.println(new String(java.net.URI.create(url[0]).toURL().openStream().readAllBytes())); } }"#;
    scene.prepare("javac", &["-d", "classes", &scene.home.write("Main.java", source)]);
    let launcher = scene.script("app/run", r#"exec java -jar "$(dirname "$0")/app.jar" "$@""#);
    scene.prepare("jar", &["cfe", "app/app.jar", "Main", "-C", "classes", "."]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 OK\r\n\r\nthe page").unwrap();
    });
    // With no port listed none is forwarded, so only the proxy leads there.
    assert_prints(&scene, "--net 127.0.0.1", &[&launcher, &url], "the page");
}

#[test]
#[ignore = "needs bubblewrap, Landlock, Python and netbase"]
fn the_names_of_services_are_known_without_a_network() {
    for machine in BOTH {
        assert_eq!(Scene::new(machine).start("--sandbox", &PYTHON).can("service", "https"), "443");
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock, Python and PyPI"]
fn a_package_that_pip_installed_as_editable_is_found_and_its_other_files_are_not() {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.prepare("/usr/bin/python3", &["-m", "venv", "venv"]);
    for (name, package) in [("flat", "flat"), ("nested", "src/nested")] {
        scene
            .home
            .write(&format!("{name}/pyproject.toml"), format!("[project]\nname = '{name}'\nversion = '1'\n"));
        scene.home.write(&format!("{name}/{package}/__init__.py"), format!("NAME = '{name}'\n"));
        scene.home.write(&format!("{name}/.env"), SECRET);
    }
    scene.prepare(&scene.home.path("venv/bin/pip"), &["install", "--quiet", "-e", "flat", "-e", "nested"]);
    let code = "import flat, nested, sys; print(flat.NAME + '+' + nested.NAME, file=sys.stderr); sys.exit(open('flat/.env').read())";
    assert_prints(&scene, "--sandbox", &["venv/bin/python", "-I", "-c", code], "flat+nested");
    // A server that can write to its virtualenv could have planted the link.
    assert_prints(&scene, "--write venv", &["venv/bin/python", "-I", "-c", code], "No module named");
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Node"]
fn a_linked_workspace_package_is_found_and_its_other_files_are_not() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let code = "console.error(require('@my/shared')); console.error(fs.readFileSync('repo/packages/shared/.env', 'utf8'))";
        let server =
            scene.home.write("repo/packages/server/index.js", format!("const fs = require('fs'); {code}"));
        scene.home.write("repo/packages/shared/index.js", "module.exports = 'shared+' + require('deep')");
        scene.home.write("repo/packages/shared/.env", SECRET);
        scene.home.write("elsewhere/deep/index.js", "module.exports = 'deep'");
        for package in ["repo", "repo/packages/server", "repo/packages/shared", "elsewhere/deep"] {
            scene.home.write(&format!("{package}/package.json"), "{}");
        }
        for (link, target) in [
            ("repo/node_modules/@my/shared", "repo/packages/shared"),
            ("repo/packages/shared/node_modules/deep", "elsewhere/deep"),
        ] {
            fs::create_dir_all(scene.home.path(link.rsplit_once('/').unwrap().0)).unwrap();
            symlink(scene.home.path(target), scene.home.path(link)).unwrap();
        }
        assert_prints(&scene, "--sandbox", &["node", &server], "shared+deep");
    }
}

#[test]
#[ignore = "needs bubblewrap and git"]
fn a_commit_is_the_users_and_a_worktree_names_the_grant_that_it_needs() {
    let scene = Scene::new(Machine::Bubblewrap);
    let user = "[user]\nname = \"Ada \\\"#1\\\" L\"\nemail = home@example.com\n";
    let rest = format!("[http]\nextraHeader = {SECRET}\n[includeIf \"gitdir:~/repo/\"]\npath = work\n");
    scene.home.write(".gitconfig", [user, &rest].concat());
    scene.home.write("work", "[user]\nemail = work@example.com\n");
    scene.prepare("git", &["init", "--quiet", "repo"]);
    let commit = "(git config --list; cd \"$0\" && git commit -q --allow-empty -m . && git log -1 --format='%an <%ae>') >&2";
    assert_prints(&scene, "--write repo", &["sh", "-c", commit, "repo"], "Ada \"#1\" L <work@example.com>");

    scene.prepare("git", &["-C", "repo", "worktree", "add", "--quiet", "../tree"]);
    let cure = format!("--write {}", scene.home.path("repo/.git"));
    assert_prints(&scene, "--write tree", &["sh", "-c", commit, "tree"], &format!("add {cure}"));
    assert_prints(
        &scene,
        &format!("--write tree {cure}"),
        &["sh", "-c", commit, "tree"],
        "L <work@example.com>",
    );
}

#[test]
#[ignore = "needs bubblewrap and git"]
fn git_stages_what_it_would_stage_for_the_user() {
    let add = "(cd \"$0\" && git add . && echo staged $(git ls-files --eol) end) >&2";
    for (settings, ignore) in [("", ".config/git/ignore"), ("excludesFile = ~/.ignored", ".ignored")] {
        for machine in [Machine::Bubblewrap, Machine::Landlock] {
            let scene = Scene::new(machine);
            scene.home.write(".gitconfig", format!("[core]\nautocrlf = input\n{settings}\n"));
            scene.home.write(ignore, "private.txt\n");
            scene.prepare("git", &["init", "--quiet", "repo"]);
            scene.home.write("repo/private.txt", "");
            scene.home.write("repo/a.txt", "a\r\n");
            let status = "(cd \"$0\" && echo status $(git status --short) end) >&2";
            assert_prints(&scene, "--read repo", &["sh", "-c", status, "repo"], "status ?? a.txt end");
            if matches!(machine, Machine::Bubblewrap) {
                let staged = "staged i/lf w/crlf attr/ a.txt end";
                assert_prints(&scene, "--write repo", &["sh", "-c", add, "repo"], staged);
            }
        }
    }
}

#[test]
#[ignore = "needs bubblewrap and git"]
fn git_does_not_stage_a_file_without_its_required_filter() {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.home.write(".gitconfig", format!("[filter \"a.b\"]\nclean = encrypt {SECRET}\nrequired\n"));
    scene.home.write(".config/git/attributes", "*.key filter=a.b\n");
    scene.prepare("git", &["init", "--quiet", "repo"]);
    scene.home.write("repo/a.key", "plain");
    let add = "(cat ~/.gitconfig; cd \"$0\" && git add . || echo refused $(git ls-files) end) >&2";
    assert_prints(&scene, "--write repo", &["sh", "-c", add, "repo"], "refused end");
}

#[test]
#[ignore = "needs bubblewrap and git"]
fn a_server_cannot_choose_the_file_that_is_copied_as_gits_ignore_list() {
    let names_it = "[core]\nexcludesFile = ~/private\n";
    for (settings, file, text) in [
        ("", "repo/.git/config", names_it),
        ("[include]\npath = repo/settings\n", "repo/settings", names_it),
        ("[core]\nexcludesFile = ~/repo/link\n", "repo/unused", ""),
    ] {
        let scene = Scene::new(Machine::Bubblewrap);
        scene.prepare("git", &["init", "--quiet", "repo"]);
        symlink(scene.home.write("private", SECRET), scene.home.path("repo/link")).unwrap();
        scene.home.write(".gitconfig", settings);
        scene.home.write(file, text);
        let print = "(find ~ -type f -exec cat {} +; echo printed) >&2";
        assert_prints(&scene, "--write repo", &["sh", "-c", print], "printed");
    }
}
