//! The flags that every command has, and the settings that they lead to.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::path::{PathBuf, is_separator};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, Command};

use crate::config::{self, Settings, SettingsError};

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct Setup {
    /// A TOML settings file [env: SLUICE_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A folder to search, as the repository local:NAME; NAME defaults to the folder's own
    #[arg(long, global = true, value_name = "NAME=PATH", value_parser = folder)]
    pub local: Vec<(String, PathBuf)>,
    /// Search by meaning too, with a small model that is downloaded once and runs here
    #[arg(long, global = true)]
    pub embed: bool,
    /// A shared service to ask, with the API key in SLUICE_KEY [env: SLUICE_SERVER]
    #[arg(long, global = true, value_name = "URL")]
    pub server: Option<String>,
}

impl Setup {
    /// `flags` are a command's own, as pairs of a dotted key and its value.
    pub fn settings(&self, flags: &[(String, String)]) -> Result<Settings, SettingsError> {
        let mut environment = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            match value.into_string() {
                Ok(value) => drop(environment.insert(name, value)),
                Err(_) if name.starts_with("SLUICE_") => return Err(SettingsError::value(name, "it is not Unicode")),
                Err(_) => {}
            }
        }
        let named_file = environment.get("SLUICE_CONFIG").filter(|path| self.config.is_none() && !path.is_empty());
        let named_file = named_file.map(|path| config::path(path)).transpose();
        let named_file = named_file.map_err(|cause| SettingsError::value("SLUICE_CONFIG", cause))?;
        let embed = self.embed.then(|| ("embed.provider".into(), "local".into()));
        let flags: Vec<_> = self.folders()?.into_iter().chain(embed).chain(flags.iter().cloned()).collect();
        config::load(self.config.clone().or(named_file).as_deref(), environment, &flags)
    }

    fn folders(&self) -> Result<BTreeMap<String, String>, SettingsError> {
        let mut folders = BTreeMap::new();
        for (name, path) in &self.local {
            let path = path.display().to_string();
            if let Some(other) = folders.insert(format!("local.{name}"), path.clone()).filter(|other| *other != path) {
                let cause = format!("{other} and {path} are both called `{name}`; name one with NAME=PATH");
                return Err(SettingsError::value("--local", cause));
            }
        }
        Ok(folders)
    }
}

/// Makes every flag and argument that takes a path read it as the settings do.
pub fn with_paths(command: Command) -> Command {
    let path = PathBufValueParser::new().try_map(|path| path.to_str().map_or_else(|| Ok(path.clone()), config::path));
    let takes_path = |arg: &Arg| arg.get_value_parser().type_id() == TypeId::of::<PathBuf>();
    let command = command.mut_args(|arg| if takes_path(&arg) { arg.value_parser(path.clone()) } else { arg });
    command.mut_subcommands(with_paths)
}

fn folder(text: &str) -> Result<(String, PathBuf), String> {
    // A path may hold `=` too, but a name holds no slash.
    let named = text.split_once('=').filter(|(name, _)| !name.contains(is_separator));
    let path = config::path(named.map_or(text, |(_, path)| path))?;
    let path = path.canonicalize().map_err(|cause| format!("{}: {cause}; write PATH or NAME=PATH", path.display()))?;
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
    let own_name = || path.file_name().unwrap_or_default().to_string_lossy().replace(is_odd, "-");
    Ok((named.map_or_else(own_name, |(name, _)| name.trim().trim_start_matches("local:").into()), path))
}
