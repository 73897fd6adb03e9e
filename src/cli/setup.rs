//! The flags that every command has, and the services they lead to.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::path::{PathBuf, is_separator};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, Command};

use super::{Backend, terminal};
use crate::api::Client;
use crate::config::{self, LogLevel, Secret, Settings, SettingsError};
use crate::jobs::{Arrival, Call, Services};
use crate::runtime::Caller;
use crate::runtime::telemetry::logs;
use crate::snapshot::Vectors;
use crate::text::tokens;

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
    embed: bool,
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

    /// For a command that does one job. Its output is its own, so it logs only errors unless the settings ask for more.
    pub async fn start(&self) -> Result<Arc<Services>, SettingsError> {
        let settings = self.settings(&[])?;
        let level = if settings.log.level == LogLevel::Info { LogLevel::Error } else { settings.log.level };
        logs::start(level, settings.log.format);
        std::thread::spawn(tokens::load);
        Services::start(settings).await
    }

    /// Folders of this machine can be read only here: those of `--local`, and any others that the command `has_folders`.
    pub async fn backend(&self, has_folders: bool) -> Result<Backend, SettingsError> {
        let variable = |name| Some(config::unquoted(&std::env::var(name).ok()?).to_owned()).filter(|it| !it.is_empty());
        match self.server.clone().or_else(|| variable("SLUICE_SERVER")) {
            Some(_) if has_folders || !self.local.is_empty() => {
                let cause = "the service cannot read this machine's folders";
                if self.server.is_some() {
                    return Err(SettingsError::value(
                        "--server",
                        format!("{cause}; name one of its own, as local:NAME"),
                    ));
                }
                terminal::note(&format!("this runs here and not on SLUICE_SERVER, because {cause}"));
            }
            Some(address) => {
                if self.embed {
                    terminal::note(
                        "--embed does nothing here: the service searches by meaning if it has a model of its own",
                    );
                }
                let (settings, key) = (self.settings(&[])?, variable("SLUICE_KEY").map(|key| Secret::new(&key)));
                let client = Client::new(&address, key.as_ref(), &settings)?;
                return Ok(Backend::Shared(Box::new(client), Duration::from_secs(settings.snapshot.timeout_secs)));
            }
            None => {}
        }
        Ok(Backend::Here(self.start().await?))
    }

    /// A person at a terminal would rather wait for a build, and for its vectors, than be told to come back.
    pub fn call<J>(services: &Services, job: J) -> Call<J> {
        services.vectors.iter().for_each(Vectors::await_all);
        let time_limit = Some(Duration::from_secs(services.settings.snapshot.timeout_secs));
        Call { time_limit, ..Call::new(job, Arrival::now(Caller::operator())) }
    }

    /// Patterns cover what is watched, so that is indexed first. With no `repos`, the patterns themselves are watched,
    /// unless the index is a fleet's, from which that would delete the rest.
    pub async fn index_patterns(services: &Services, repos: &[String]) -> Result<(), SettingsError> {
        let is_pattern = |repo: &&String| services.catalog.parse(repo).is_ok_and(|it| it.pattern().is_some());
        let patterns: Vec<_> = repos.iter().filter(is_pattern).cloned().collect();
        if patterns.is_empty() {
            return Ok(());
        }
        if services.settings.repos.is_empty() && !services.index.is_shared() {
            services.watcher.select(&patterns)?;
        }
        super::terminal::until_indexed(services).await;
        Ok(())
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
