//! Loads the configuration: whole, in part, or again for a node that is running.

use std::{net::SocketAddr, path::PathBuf};

use super::{
    database::Database,
    reader::{self, Check, Disk, Environment, FileSet, Problems, Table},
    service,
    settings::{self, Settings},
    shadow::Shadow,
};

/// Reads `files`, each overriding those before it, and reports everything that is wrong with them at once.
pub fn load(files: &[PathBuf], check: Check) -> Result<Settings, Problems> {
    load_in(files, &|name| std::env::var_os(name), check, None, None)
}

/// As [`load`], for a node that must send nothing. It has no source, recipient or collector.
pub fn load_shadow(files: &[PathBuf], check: Check, shadow: &Shadow) -> Result<Settings, Problems> {
    load_in(files, &|name| std::env::var_os(name), check, None, Some(shadow))
}

/// Reads the files of `running` again. With [`FileSet::Secrets`] only those are read afresh, so that a configuration
/// that someone is still editing is not applied. The keys that need a restart keep their running values.
pub fn reload(running: &Settings, afresh: FileSet, check: Check) -> Result<Settings, Problems> {
    load_in(
        &running.paths,
        &|name| std::env::var_os(name),
        check,
        Some((running, afresh)),
        running.service.shadow.as_ref(),
    )
}

pub(super) fn load_in(
    files: &[PathBuf],
    environment: Environment,
    check: Check,
    again: Option<(&Settings, FileSet)>,
    shadow: Option<&Shadow>,
) -> Result<Settings, Problems> {
    let disk = again.map(|(running, afresh)| Disk::after(running.files(), afresh)).unwrap_or_default();
    let running = again.map(|(running, _)| running);
    let read = |root: &Table| settings::read(root, running.map(|running| &running.service), shadow);
    let (complete, written) = reader::read(files, (environment, &disk), (check, settings::join), read)?;
    let mut settings = complete(files.into(), written);
    if let Some(running) = running.filter(|_| !settings.service.needs_restart.is_empty()) {
        // A value that was kept may hold a password which the files no longer do.
        settings.secrets.add_all(&running.secrets);
        if settings.service.needs_restart.contains(&"tls") {
            settings.listener_tls = running.listener_tls;
        }
    }
    Ok(settings)
}

/// For trying samples. Variables, secrets' files and certificates that are missing get stand-ins, so it reaches no server.
pub fn load_without_secrets(files: &[PathBuf], check: Check) -> Result<Settings, Problems> {
    let outside = (&|name: &str| std::env::var_os(name)) as Environment;
    let read = |root: &Table| settings::read(root, None, None);
    let (complete, written) = reader::read(files, (outside, &Disk::without_secrets()), (check, settings::join), read)?;
    Ok(complete(files.into(), written))
}

/// Only `service.listen` and whether it has TLS, for a client in whose shell the service's secrets may not be set.
pub fn load_listen(files: &[PathBuf]) -> Result<(SocketAddr, bool), Problems> {
    load_part(files, service::listener)
}

/// Only `service.database`, for the same reason.
pub fn load_database(files: &[PathBuf]) -> Result<Database, Problems> {
    load_part(files, service::store)
}

fn load_part<T>(files: &[PathBuf], part: fn(&Table) -> T) -> Result<T, Problems> {
    let read = |root: &Table| Some(settings::part_of_service(root, part));
    let outside = (&|name: &str| std::env::var_os(name)) as Environment;
    Ok(reader::read(files, (outside, &Disk::default()), (|_, _| Ok(()), settings::join), read)?.0)
}
