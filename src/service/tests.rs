//! The three managers, each with a stand-in for its program.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

/// Everything that one of the three formats treats specially, but the quote that a batch file cannot hold.
const AWKWARD: &str = r"a b%h${X}$Y;&<é>!^'\n\";

struct Scene {
    scratch: TempDir,
    services: Services,
    job: Job,
}

impl Scene {
    fn all() -> [Self; 3] {
        [Self::systemd(), Self::launchd(), Self::windows()]
    }

    fn systemd() -> Self {
        Self::new(|systemctl, folder| Box::new(systemd::Systemd { systemctl, folder }))
    }

    fn launchd() -> Self {
        Self::new(|launchctl, folder| {
            Box::new(launchd::Launchd { launchctl, logs: folder.join("logs"), folder, user: "501".into() })
        })
    }

    fn windows() -> Self {
        Self::new(|schtasks, folder| {
            Box::new(windows::TaskScheduler { schtasks, folder, user: r"R&D\zoë".into() })
        })
    }

    fn new(manager: fn(PathBuf, PathBuf) -> Box<dyn Manager>) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let link = scratch.path().join("my 100% $tool");
        std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/service/stand-in"), &link)
            .unwrap();
        let job = Job {
            program: link.to_str().unwrap().into(),
            file: format!("/{AWKWARD}/acme.toml"),
            folder: format!("/{AWKWARD}"),
            environment: [("PATH".into(), format!("/bin:/{AWKWARD}"))].into(),
        };
        Self { services: Services(manager(link, scratch.path().join("services"))), scratch, job }
    }

    fn install(&self) -> anyhow::Result<()> {
        self.services.install("acme", &self.services.definition("acme", &self.job)?)
    }

    fn calls(&self) -> String {
        let calls = fs::read_to_string(self.scratch.path().join("calls")).unwrap();
        calls.replace(self.services.0.place().0.to_str().unwrap(), "FOLDER")
    }

    fn refuse(&self, patterns: &str) {
        fs::write(self.scratch.path().join("refuse"), patterns).unwrap();
    }
}

#[test]
fn each_manager_is_told_to_start_the_service_and_to_stop_it() {
    let expected = [
        "--user enable FOLDER/mcpwire-acme.service\n--user start mcpwire-acme.service\n\
         --user stop mcpwire-acme.service\n--user disable mcpwire-acme.service\n--user daemon-reload\n",
        "enable gui/501/mcpwire-acme\nbootstrap gui/501 FOLDER/mcpwire-acme.plist\n\
         print gui/501/mcpwire-acme\nbootout gui/501/mcpwire-acme\n",
        "/Run /TN mcpwire-acme\n/Query /TN mcpwire-acme\n/End /TN mcpwire-acme\n/Delete /F /TN mcpwire-acme\n",
    ];
    for (scene, expected) in Scene::all().into_iter().zip(expected) {
        scene.install().unwrap();
        assert!(!private::is_exposed(&scene.services.path("acme")).unwrap());
        assert_eq!(scene.services.find(scene.job.file.as_ref()).as_deref(), Some("acme"));
        assert_eq!(scene.services.find("/acme.toml".as_ref()), None);
        scene.services.uninstall("acme").unwrap();
        assert!(!scene.services.path("acme").exists());
        assert!(scene.calls().ends_with(expected), "{}", scene.calls());
    }
}

#[test]
fn a_refusal_is_quoted_and_leaves_things_as_they_were() {
    for scene in Scene::all() {
        scene.refuse("user start\nbootstrap\n/Run\n");
        assert!(format!("{:#}", scene.install().unwrap_err()).contains("the stand-in refuses"));
        assert!(!scene.services.path("acme").exists());

        scene.refuse("user stop\nbootout\n/Delete\n");
        scene.install().unwrap();
        scene.services.uninstall("acme").unwrap_err();
        assert!(scene.services.is_installed("acme"));

        scene.refuse("user stop\nis-active\nprint\nbootout\n/Query\n/Delete\n");
        scene.services.uninstall("acme").expect("a service that its manager does not know is removed");
    }
}

#[test]
fn a_file_that_is_not_ours_is_kept_and_a_name_cannot_leave_the_folder() {
    for scene in Scene::all() {
        let path = scene.services.path("acme");
        fs::create_dir(path.parent().unwrap()).unwrap();
        fs::write(&path, "mine").unwrap();
        assert!(scene.install().unwrap_err().to_string().contains("was not written by mcpwire"));
        assert_eq!(fs::read_to_string(path).unwrap(), "mine");
        scene.services.definition("a/../b", &scene.job).unwrap_err();
    }
}

#[test]
fn a_unit_escapes_each_setting_by_its_own_rules() {
    let mut scene = Scene::systemd();
    let unit = scene.services.definition("acme", &scene.job).unwrap();
    for line in [
        r#"/my 100%% $tool" "serve" "/a b%%h$${X}$$Y;&<é>!^'\\n\\/acme.toml" "--plain""#,
        r"WorkingDirectory=/a b%%h${X}$Y;&<é>!^'\n\/",
        r#"Environment="PATH=/bin:/a b%%h${X}$Y;&<é>!^'\\n\\""#,
    ] {
        assert!(unit.contains(&format!("{line}\n")), "{line} in\n{unit}");
    }
    scene.job.program = "/o'brien/mcpwire".into();
    assert!(scene.install().unwrap_err().to_string().contains("move /o'brien/mcpwire"));
}

#[test]
fn a_batch_file_doubles_percent_signs_and_refuses_quotes() {
    let mut scene = Scene::windows();
    let script = scene.services.definition("acme", &scene.job).unwrap();
    let awkward = AWKWARD.replace('%', "%%");
    assert!(
        script.contains(&format!("\r\nset \"PATH=/bin:/{awkward}\"\r\ncd /d \"/{awkward}\"\r\n")),
        "{script}"
    );
    assert!(
        script.contains(&format!(r#"/my 100%% $tool" "serve" "/{awkward}/acme.toml" "--plain" <nul 2>>""#))
    );
    scene.job.environment.insert("NODE_OPTIONS".into(), "\" & calc".into());
    assert!(scene.install().unwrap_err().to_string().contains("NODE_OPTIONS holds a quote"));
}

#[test]
#[ignore = "needs systemd-analyze; .ci/parts/service runs it"]
fn systemd_reads_the_unit_as_it_was_meant() {
    let mut scene = Scene::systemd();
    scene.job.environment.insert("QUOTED".into(), "\"".into());
    scene.install().unwrap();
    // This loads the unit in a manager of its own, and starts nothing. At this level it prints what it read.
    let verify = |level| {
        let mut command = Command::new("systemd-analyze");
        command.args(["--user", "verify"]).arg(scene.services.path("acme")).env_clear();
        command.envs([("HOME", scene.scratch.path()), ("XDG_RUNTIME_DIR", scene.scratch.path())]);
        let output = command.env("PATH", "/usr/bin:/bin").env("SYSTEMD_LOG_LEVEL", level).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{said}");
        said
    };
    assert_eq!(verify("warning"), "");
    let read = verify("debug");
    // The command is printed in a shell's quotes, and before `$$` becomes `$`.
    let command = read.lines().find_map(|said| said.trim().strip_prefix("Command Line: ")).unwrap();
    let file = scene.job.file.replace('$', "$$");
    assert_eq!(shlex::split(command).unwrap(), [&scene.job.program, "serve", &file, "--plain"]);
    for line in [
        format!("WorkingDirectory: /{AWKWARD}"),
        format!("Environment: PATH=/bin:/{AWKWARD}"),
        "Environment: QUOTED=\"".into(),
    ] {
        assert!(read.lines().any(|said| said.trim().trim_end_matches('/') == line), "{line} in\n{read}");
    }
}

#[test]
#[ignore = "needs Python; .ci/parts/service runs it"]
fn another_parser_reads_the_property_list_and_the_task_as_they_were_meant() {
    let parse = |expression: &str, file: PathBuf| -> Value {
        let script = format!(
            "import json, plistlib, sys, xml.etree.ElementTree as xml; json.dump({expression}, sys.stdout)"
        );
        let output =
            Command::new("python3").args(["-c", &script]).stdin(fs::File::open(file).unwrap()).output();
        serde_json::from_slice(&output.unwrap().stdout).unwrap()
    };
    let scene = Scene::launchd();
    scene.install().unwrap();
    let agent = parse("plistlib.load(sys.stdin.buffer)", scene.services.path("acme"));
    assert_eq!(agent["ProgramArguments"], json!([scene.job.program, "serve", scene.job.file, "--plain"]));
    assert_eq!(agent["EnvironmentVariables"], json!(scene.job.environment));
    assert_eq!(agent["WorkingDirectory"], scene.job.folder);

    let scene = Scene::windows();
    scene.install().unwrap();
    let users = "[user.text for user in xml.parse(sys.stdin.buffer).findall('.//{*}UserId')]";
    assert_eq!(parse(users, scene.scratch.path().join("task.xml")), json!([r"R&D\zoë", r"R&D\zoë"]));
}
