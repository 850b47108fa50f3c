//! Where each client keeps its servers: in which file, and under which keys.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use mcpwire_sandbox::shared_git_folder;

use super::Client;
use crate::UsageError;

const CLAUDE_DESKTOP: &str = "Claude/claude_desktop_config.json";
const COPILOT: &str = "mcp-config.json";

impl Client {
    pub(super) fn user_file(self) -> anyhow::Result<PathBuf> {
        let folders =
            directories::BaseDirs::new().context("there is no home folder; name the file with --config")?;
        let (home, settings) = (folders.home_dir(), folders.config_dir());
        Ok(match self {
            Self::ClaudeDesktop if cfg!(windows) => {
                claude_desktop_on_windows(settings, folders.data_local_dir())
            }
            Self::ClaudeDesktop => settings.join(CLAUDE_DESKTOP),
            Self::ClaudeCode => moved("CLAUDE_CONFIG_DIR").unwrap_or(home.into()).join(".claude.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Vscode => settings.join("Code/User/mcp.json"),
            Self::Codex => moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml"),
            Self::Gemini => moved("GEMINI_CLI_HOME").unwrap_or(home.into()).join(".gemini/settings.json"),
            Self::Windsurf => {
                let devin = if cfg!(windows) { settings.join("devin") } else { home.join(".config/devin") };
                let (new, old) =
                    (devin.join("mcp_config.json"), home.join(".codeium/windsurf/mcp_config.json"));
                if new.exists() || (devin.exists() && !old.exists()) { new } else { old }
            }
            Self::Zed if cfg!(target_os = "macos") => home.join(".config/zed/settings.json"),
            Self::Zed => settings.join("zed/settings.json"),
        })
    }

    pub(super) fn project_file(self) -> anyhow::Result<&'static str> {
        Ok(match self {
            Self::ClaudeCode => ".mcp.json",
            Self::Cursor => ".cursor/mcp.json",
            Self::Vscode => ".vscode/mcp.json",
            Self::Codex => ".codex/config.toml",
            Self::Gemini => ".gemini/settings.json",
            Self::Windsurf => ".devin/mcp_config.json",
            Self::Zed => ".zed/settings.json",
            Self::ClaudeDesktop => {
                bail!(UsageError(format!(
                    "{} has no config for a project; leave out --project",
                    self.title()
                )))
            }
        })
    }

    /// A second file from which the client takes servers. Nothing new is added to it.
    pub(super) fn other_file(self, is_project: bool) -> Option<PathBuf> {
        match (self, is_project) {
            (Self::Vscode, false) => {
                Some(moved("COPILOT_HOME").or_else(|| Some(env::home_dir()?.join(".copilot")))?.join(COPILOT))
            }
            (Self::Vscode, true) => Some(".mcp.json".into()),
            (Self::Windsurf, true) => Some(".devin/mcp_config.local.json".into()),
            _ => None,
        }
    }

    /// The keys that lead to each table of servers in `file`. New entries go in the first.
    pub(super) fn sections(self, file: &Path) -> Vec<Vec<String>> {
        let key = match self {
            Self::Vscode if !file.ends_with(".mcp.json") && !file.ends_with(COPILOT) => "servers",
            Self::Codex => "mcp_servers",
            Self::Zed => "context_servers",
            _ => "mcpServers",
        };
        let mut sections = vec![vec![key.to_owned()]];
        if self == Self::ClaudeCode
            && let Ok(folder) = env::current_dir()
        {
            let projects = claude_code_projects(&folder, cfg!(windows));
            sections.extend(projects.into_iter().map(|project| vec!["projects".into(), project, key.into()]));
        }
        sections
    }
}

fn moved(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// Windows gives an MSIX package its own copy of `%APPDATA%`. A file there hides the ordinary one.
fn claude_desktop_on_windows(roaming: &Path, local: &Path) -> PathBuf {
    let packages = local.join("Packages").read_dir().into_iter().flatten().flatten();
    let packaged: Vec<_> = packages
        .filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"))
        .map(|package| package.path().join("LocalCache/Roaming").join(CLAUDE_DESKTOP))
        .collect();
    let ordinary = roaming.join(CLAUDE_DESKTOP);
    let existing = packaged.iter().chain([&ordinary]).find(|file| file.exists());
    existing.or(packaged.first()).unwrap_or(&ordinary).clone()
}

/// The keys of `projects` that apply in `folder`. Claude Code uses the last: the root of the repository, which for
/// a worktree is the main one. Its older releases used the others.
fn claude_code_projects(folder: &Path, is_windows: bool) -> Vec<String> {
    let root = folder.ancestors().find(|above| above.join(".git").exists());
    let shared = root.and_then(shared_git_folder).filter(|shared| shared.ends_with(".git"));
    let mut keys = Vec::new();
    for folder in [Some(folder), root, shared.as_deref().and_then(Path::parent)].into_iter().flatten() {
        let written = folder.to_string_lossy().into_owned();
        let with_slashes = is_windows.then(|| written.replace('\\', "/"));
        for key in [Some(written), with_slashes].into_iter().flatten() {
            keys.retain(|earlier| *earlier != key);
            keys.push(key);
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn claude_desktop_reads_its_packages_file_before_the_ordinary_one() {
        let scratch = tempfile::tempdir().unwrap();
        let (roaming, local) = (scratch.path().join("Roaming"), scratch.path().join("Local"));
        let ordinary = roaming.join(CLAUDE_DESKTOP);
        let packaged = local.join("Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming").join(CLAUDE_DESKTOP);
        let found = || claude_desktop_on_windows(&roaming, &local);
        fs::create_dir_all(local.join("Packages/Other_1")).unwrap();
        fs::create_dir_all(ordinary.parent().unwrap()).unwrap();
        assert_eq!(found(), ordinary);
        fs::create_dir_all(packaged.parent().unwrap()).unwrap();
        assert_eq!(found(), packaged);
        for file in [&ordinary, &packaged] {
            fs::write(file, "{}").unwrap();
            assert_eq!(found(), *file);
        }
    }

    #[test]
    fn on_windows_a_project_is_keyed_with_forward_slashes() {
        let keys = claude_code_projects(r"C:\code\app".as_ref(), true);
        assert_eq!(keys[..2], [r"C:\code\app", "C:/code/app"]);
    }
}
