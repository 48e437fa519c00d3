//! `hosts`: their names and their user data, which are the same on every platform.

mod resources;
mod server;

use std::collections::HashSet;

pub(super) use self::resources::resources;
use crate::file::{File, hosts as file};
use crate::problem::{Report, excerpt};
use crate::syntax;
use crate::types::{Host, HostResources, Pool, User, UserData};

const MAX_NAME: usize = 30;
const DEFAULT_SHELL: &str = "/bin/bash";

/// What the rest of the file offers to hosts.
pub(super) struct Context<'a> {
    pub has_cluster: bool,
    pub pools: Vec<&'a Pool>,
    pub ssh_keys: &'a [String],
    pub resources: &'a HostResources,
}

pub(super) fn hosts(file: &File, context: &Context, report: &mut Report) -> Vec<Host> {
    let (mut names, mut servers) = (Unique::default(), server::Servers::new(file, context));
    let host = |(index, section): (usize, &file::Host)| {
        let path = format!("hosts[{index}]");
        let name = names.name(&path, section.name.as_deref(), report);
        if names_a_node(&name, &context.pools) {
            report.error(&format!("{path}.name"), format!("'{name}' reads like a node of the cluster; choose another"));
        }
        let user_data = user_data(&section.user_data, &format!("{path}.userData"), report);
        if user_data.is_some() && !section.users.is_empty() {
            report.error(&format!("{path}.users"), "cannot be combined with userData; put the users in that file");
        }
        let users = if user_data.is_some() { Vec::new() } else { users(&section.users, &path, context, report) };
        let server = servers.server(section, &path, report);
        let guest = file.platform.libvirt.as_ref().map(|_| super::libvirt::guest(section, &path, report));
        Host { name, path, users, user_data, user_data_format: section.user_data_format, server, guest }
    };
    file.hosts.iter().flatten().enumerate().map(host).collect()
}

fn names_a_node(name: &str, pools: &[&Pool]) -> bool {
    let stem = name.rsplit_once('-').filter(|(_, index)| index.parse::<u32>().is_ok()).map(|(stem, _)| stem);
    name == "bootstrap" || stem == Some("master") || pools.iter().any(|pool| stem == Some(&pool.name))
}

/// Values that may each be given once.
#[derive(Default)]
struct Unique(HashSet<String>);

impl Unique {
    fn note(&mut self, path: &str, what: String, report: &mut Report) {
        if self.0.contains(&what) {
            report.error(path, format!("{what} is given twice"));
        }
        self.0.insert(what);
    }

    /// The `name` of the entry at `path`; empty after an error.
    fn name(&mut self, path: &str, text: Option<&str>, report: &mut Report) -> String {
        let path = format!("{path}.name");
        let name = report.required(&path, text, "give it a name", |text: &str| syntax::dns_label(text, MAX_NAME));
        name.inspect(|name| self.note(&path, format!("the name '{name}'"), report)).unwrap_or_default()
    }
}

/// The one that is set, among fields that exclude each other.
fn at_most_one<T, const N: usize>(path: &str, fields: [(&str, Option<T>); N], report: &mut Report) -> Option<T> {
    let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().filter_map(|(name, value)| Some((name, value?))).unzip();
    if names.len() > 1 {
        report.error(path, format!("has {}; keep one of them", names.join(" and ")));
    }
    values.into_iter().next()
}

fn user_data(section: &file::UserData, path: &str, report: &mut Report) -> Option<UserData> {
    let variables = section.variables.clone();
    if section.template.is_none() && !variables.is_empty() {
        report.error(&format!("{path}.variables"), "applies only to a template");
    }
    let template = section.template.clone().map(|template| UserData::Template { template, variables });
    at_most_one(
        path,
        [("file", section.file.clone().map(|file| UserData::File { file })), ("template", template)],
        report,
    )
}

fn users(sections: &[file::User], host: &str, context: &Context, report: &mut Report) -> Vec<User> {
    if sections.is_empty() && !context.ssh_keys.is_empty() {
        let (shell, ssh_keys) = (DEFAULT_SHELL.to_owned(), context.ssh_keys.to_vec());
        return vec![User { name: "core".into(), groups: Vec::new(), shell, sudo: true, ssh_keys }];
    }
    let mut names = Unique::default();
    let user = |(index, section): (usize, &file::User)| {
        let path = |field: &str| format!("{host}.users[{index}].{field}");
        let name = report.required(&path("name"), section.name.as_deref(), "give the login name", account);
        if let Some(name) = &name {
            names.note(&path("name"), format!("the name '{name}'"), report);
        }
        let key = |line: &str| syntax::check_ssh_key(line).map(|()| line.to_owned());
        let own_keys = report.each(&path("sshKeys"), &section.ssh_keys, key);
        User {
            name: name.unwrap_or_default(),
            groups: report.each(&path("groups"), &section.groups, account),
            shell: report.optional(&path("shell"), section.shell.as_deref(), shell).unwrap_or(DEFAULT_SHELL.into()),
            sudo: section.sudo,
            ssh_keys: if own_keys.is_empty() { context.ssh_keys.to_vec() } else { own_keys },
        }
    };
    sections.iter().enumerate().map(user).collect()
}

/// It goes into sudoers, where other characters have a meaning.
fn account(text: &str) -> Result<String, String> {
    let is_good = text.len() <= 32
        && text.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c));
    let complaint = "must be up to 32 lower-case letters, digits, '-', '_' and '.', with a letter or '_' first";
    if is_good { Ok(text.to_owned()) } else { Err(format!("'{}' {complaint}", excerpt(text))) }
}

fn shell(text: &str) -> Result<String, String> {
    let is_good = text.starts_with('/') && !text.contains(|c: char| c == ':' || c.is_whitespace());
    if is_good { Ok(text.to_owned()) } else { Err(format!("'{}' is not a path such as /bin/bash", excerpt(text))) }
}
