//! A command on a pseudo-terminal.

use std::process::Command;

use rexpect::process::WaitStatus;
use rexpect::session::{PtySession, spawn_command};
use rustix::termios::{LocalModes, tcgetattr};

const PATIENCE_MS: u64 = 180_000;

pub struct Terminal {
    session: PtySession,
    /// All that has been shown so far, escape codes included.
    pub screen: String,
}

impl Terminal {
    /// Set up as people's terminals are: rexpect's own has no echo and no size.
    pub fn start(command: &Command) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", "stty echo rows 40 cols 120 && exec \"$@\"", "sh"]);
        shell.arg(command.get_program()).args(command.get_args()).current_dir(command.get_current_dir().unwrap());
        shell.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("TERM", "xterm").env("PATH", std::env::var_os("PATH").unwrap());
        Self { session: spawn_command(shell, Some(PATIENCE_MS)).unwrap(), screen: String::new() }
    }

    pub fn echoes(&self) -> bool {
        tcgetattr(self.session.process().get_file_handle().unwrap()).unwrap().local_modes.contains(LocalModes::ECHO)
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        match self.session.exp_string(text) {
            Ok(before) => self.screen += &(before + text),
            Err(error) => panic!("{error}\nafter\n{}", self.screen),
        }
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.session.send(keys).unwrap();
        self.session.flush().unwrap();
        self
    }

    #[track_caller]
    pub fn answer(&mut self, question: &str, text: &str) -> &mut Self {
        self.expect(question).press(text).press("\r")
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &mut Self {
        self.screen += &self.session.exp_eof().unwrap();
        let status = self.session.process().wait().unwrap();
        assert!(matches!(status, WaitStatus::Exited(_, found) if found == code), "{status:?}\n{}", self.screen);
        self
    }
}
