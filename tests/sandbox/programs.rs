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
