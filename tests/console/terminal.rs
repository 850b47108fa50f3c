//! A program in a real pseudo-terminal, and what a person would see of it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};
use serde_json::Value;

use crate::support::{WAIT_TIMEOUT, eventually};

pub struct Terminal {
    child: Child,
    keyboard: File,
    /// Held open, so that its modes can be read after the program has ended.
    device: File,
    display: Arc<Mutex<Display>>,
}

pub struct Display {
    pub parser: vt100::Parser,
    /// Everything that was written.
    pub bytes: Vec<u8>,
}

/// Starts `command` with a new terminal of 80×24 as its controlling one. Only its stdout is a pipe.
/// Returns the process, the terminal's far end and its device.
#[allow(unsafe_code)]
pub fn spawn(mut command: Command) -> (Child, File, File) {
    let far_end = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | CLOSE_ON_EXEC).unwrap();
    pty::grantpt(&far_end).unwrap();
    pty::unlockpt(&far_end).unwrap();
    let name = pty::ptsname(&far_end, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let device = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
    set_size(&device, 80, 24);
    command.stdin(device.try_clone().unwrap()).stderr(device.try_clone().unwrap()).stdout(Stdio::piped());
    // SAFETY: between fork and exec this makes two system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        });
    }
    (command.spawn().unwrap(), far_end.into(), device)
}

#[cfg(target_os = "linux")]
const CLOSE_ON_EXEC: OpenptFlags = OpenptFlags::CLOEXEC;
#[cfg(not(target_os = "linux"))]
const CLOSE_ON_EXEC: OpenptFlags = OpenptFlags::empty();

fn set_size(device: &File, columns: u16, rows: u16) {
    termios::tcsetwinsize(device, Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
}

fn size(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

/// The line that `share --json` prints.
pub fn invitation(child: &mut Child) -> Value {
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    serde_json::from_str(&line).expect("the share prints its invitation")
}

impl Terminal {
    pub fn start(command: Command) -> Self {
        let (child, keyboard, device) = spawn(command);
        let parser = vt100::Parser::new(size(24), size(80), 0);
        let display = Arc::new(Mutex::new(Display { parser, bytes: Vec::new() }));
        let (mut output, shared) = (keyboard.try_clone().unwrap(), display.clone());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer)
                && let Ok(mut display) = shared.lock()
            {
                display.parser.process(&buffer[..count]);
                display.bytes.extend(&buffer[..count]);
            }
        });
        Self { child, keyboard, device, display }
    }

    pub fn invitation(&mut self) -> Value {
        invitation(&mut self.child)
    }

    pub fn display(&self) -> MutexGuard<'_, Display> {
        self.display.lock().unwrap()
    }

    pub fn screen(&self) -> String {
        self.display().parser.screen().rows(0, u16::MAX).collect::<Vec<_>>().join("\n")
    }

    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.display().bytes).into_owned()
    }

    /// Waits until one row of the screen holds all of `texts`.
    #[track_caller]
    pub fn sees(&self, texts: &[&str]) {
        let holds_all = |row: &str| texts.iter().all(|text| row.contains(text));
        self.until(&format!("{texts:?}"), |screen| screen.lines().any(holds_all));
    }

    #[track_caller]
    pub fn sees_no(&self, text: &str) {
        self.until(&format!("{text:?} to go"), |screen| !screen.contains(text));
    }

    #[track_caller]
    pub fn until(&self, what: &str, is_done: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while !is_done(&self.screen()) {
            assert!(Instant::now() < deadline, "gave up waiting for {what} on:\n{}", self.screen());
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.display().parser.screen_mut().set_size(size(rows), size(columns));
        set_size(&self.device, columns, rows);
    }

    /// Stops or resumes the terminal's output, as a stalled connection does.
    pub fn stall(&self, is_stalled: bool) {
        termios::tcflow(&self.device, if is_stalled { termios::Action::OOff } else { termios::Action::OOn })
            .unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Stops the program until it gets `Signal::CONT`.
    pub fn suspend(&self) {
        self.signal(Signal::STOP);
        rustix::process::waitpid(Some(Pid::from_child(&self.child)), WaitOptions::UNTRACED).unwrap();
    }

    /// Waits for the program to end, and checks that it left the terminal as it found it.
    #[track_caller]
    pub fn ends_restored(&mut self) -> ExitStatus {
        let status = eventually("the program to end", || self.child.try_wait().unwrap());
        let modes = termios::tcgetattr(&self.device).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG));
        eventually("the screen to be given back", || {
            let display = self.display();
            let screen = display.parser.screen();
            (!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste()).then_some(())
        });
        status
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
