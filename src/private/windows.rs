//! Access lists that name only the user and the system, and inherit nothing from the folder.

#![expect(unsafe_code, reason = "std has no access lists")]

use std::ffi::c_void;
use std::fs::{File, OpenOptions};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::{io, ptr, slice};

use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::{GENERIC_WRITE, INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetNamedSecurityInfoW,
    SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, ACL, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation,
    INHERIT_ONLY_ACE, PSID, SECURITY_ATTRIBUTES, SetFileSecurityW, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// The system, the administrators (who can take any file, as root can) and the file's owner.
const TRUSTED: [&str; 3] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-4"];
const ALLOWS: u8 = 0;
const DENIES: u8 = 1;

/// Creates a file for writing. It is an error if one is there.
pub fn create(path: &Path) -> io::Result<File> {
    let (name, descriptor) = (wide(path)?, Descriptor::private("")?);
    // SAFETY: the name ends in a zero, the descriptor outlives the call, and the handle is ours alone.
    unsafe {
        let handle = CreateFileW(
            name.as_ptr(),
            GENERIC_WRITE | FILE_READ_ATTRIBUTES,
            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
            &descriptor.attributes(),
            CREATE_NEW,
            FILE_ATTRIBUTE_NORMAL | FILE_FLAG_OPEN_REPARSE_POINT,
            ptr::null_mut(),
        );
        check((handle != INVALID_HANDLE_VALUE).into())?;
        Ok(File::from_raw_handle(handle))
    }
}

/// Opens a file with `options`, creating it if it is missing. One that exists keeps its permissions.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    match create(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => options.open(path),
    }
}

/// Creates a folder, and any that are missing above it. What is later put in it inherits its list.
pub fn create_folder(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_folder)?;
    let (name, descriptor) = (wide(path)?, Descriptor::private("OICI")?);
    // SAFETY: the name ends in a zero, and the descriptor outlives the call.
    let created = check(unsafe { CreateDirectoryW(name.as_ptr(), &descriptor.attributes()) });
    if path.is_dir() { Ok(()) } else { created }
}

/// Closes an existing file to everyone but its owner.
pub fn restrict(path: &Path) -> io::Result<()> {
    Descriptor::private("")?.apply(path)
}

/// What a user types to do as [`restrict`] does.
pub fn restrict_command(path: &Path) -> String {
    let (path, user) = (path.display(), user().unwrap_or_default());
    format!(r#"icacls "{path}" /reset` and `icacls "{path}" /inheritance:r /grant:r *{user}:F"#)
}

/// Whether other users have any right to it.
pub fn is_exposed(path: &Path) -> io::Result<bool> {
    let ((_descriptor, list), user) = (Descriptor::of(path)?, user()?);
    // No list at all, as on FAT, lets everyone in.
    if list.is_null() {
        return Ok(true);
    }
    // SAFETY: the list and its entries lie in `_descriptor`, and an entry is read as the type that it states.
    unsafe {
        for index in 0..(*list).AceCount {
            let mut entry = ptr::null_mut();
            check(GetAce(list, index.into(), &mut entry))?;
            let header = *entry.cast::<ACE_HEADER>();
            if header.AceType == DENIES || u32::from(header.AceFlags) & INHERIT_ONLY_ACE != 0 {
                continue;
            }
            if header.AceType != ALLOWS {
                return Ok(true);
            }
            let holder = spell((&raw mut (*entry.cast::<ACCESS_ALLOWED_ACE>()).SidStart).cast())?;
            if holder != user && !TRUSTED.contains(&holder.as_str()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Opens `draft` to the same people as the `original` that it is to replace.
pub fn copy_access(original: &Path, draft: &NamedTempFile) -> io::Result<()> {
    Descriptor::of(original)?.0.apply(draft.path())
}

#[cfg(test)]
pub fn expose(path: &Path) {
    Descriptor::parse("D:P(A;;FA;;;WD)").unwrap().apply(path).unwrap();
}

/// A security descriptor that the system allocated.
struct Descriptor(*mut c_void);

impl Descriptor {
    fn private(inheritance: &str) -> io::Result<Self> {
        Self::parse(&format!("D:P(A;{inheritance};FA;;;{})(A;{inheritance};FA;;;SY)", user()?))
    }

    fn parse(text: &str) -> io::Result<Self> {
        let text: Vec<u16> = text.encode_utf16().chain([0]).collect();
        let mut parsed = Self(ptr::null_mut());
        // SAFETY: the text ends in a zero.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut parsed.0,
                ptr::null_mut(),
            )
        })?;
        Ok(parsed)
    }

    /// A file's descriptor, and the access list within it.
    fn of(path: &Path) -> io::Result<(Self, *mut ACL)> {
        let (name, mut found, mut list) = (wide(path)?, Self(ptr::null_mut()), ptr::null_mut());
        // SAFETY: the name ends in a zero, and the parts that are not asked for may be null.
        let failure = unsafe {
            GetNamedSecurityInfoW(
                name.as_ptr(),
                SE_FILE_OBJECT,
                DACL_SECURITY_INFORMATION,
                ptr::null_mut(),
                ptr::null_mut(),
                &mut list,
                ptr::null_mut(),
                &mut found.0,
            )
        };
        if failure == 0 { Ok((found, list)) } else { Err(io::Error::from_raw_os_error(failure as i32)) }
    }

    /// This call stores the list as it is, and merges nothing in from the folder.
    fn apply(&self, path: &Path) -> io::Result<()> {
        let name = wide(path)?;
        // SAFETY: the name ends in a zero, and the descriptor is whole.
        check(unsafe { SetFileSecurityW(name.as_ptr(), DACL_SECURITY_INFORMATION, self.0) })
    }

    fn attributes(&self) -> SECURITY_ATTRIBUTES {
        let size = size_of::<SECURITY_ATTRIBUTES>() as u32;
        SECURITY_ATTRIBUTES { nLength: size, lpSecurityDescriptor: self.0, bInheritHandle: 0 }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is null, or came from a call that leaves the freeing to us.
        unsafe { LocalFree(self.0) };
    }
}

/// The identifier of the user whom we run as, which is the same in an elevated process.
fn user() -> io::Result<String> {
    // Aligned for a `TOKEN_USER`, with room for the longest identifier (68 bytes) after it.
    let mut answer = [0_u64; 16];
    let (room, mut length, mut token) = (size_of_val(&answer) as u32, 0, ptr::null_mut());
    // SAFETY: the token is ours to close, and `answer` has the room stated and is read only once filled.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let (token, answer) = (OwnedHandle::from_raw_handle(token), answer.as_mut_ptr());
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, answer.cast(), room, &mut length))?;
        spell((*answer.cast::<TOKEN_USER>()).User.Sid)
    }
}

/// # Safety
///
/// `identifier` points to a whole security identifier.
unsafe fn spell(identifier: PSID) -> io::Result<String> {
    let mut text = ptr::null_mut();
    // SAFETY: the call gives text that ends in a zero, and leaves the freeing to us.
    unsafe {
        check(ConvertSidToStringSidW(identifier, &mut text))?;
        let length = (0..).take_while(|&at| *text.add(at) != 0).count();
        let spelt = String::from_utf16_lossy(slice::from_raw_parts(text, length));
        LocalFree(text.cast());
        Ok(spelt)
    }
}

/// The path in UTF-16, through its folder's canonical form, which lifts the limit of 260 characters.
fn wide(path: &Path) -> io::Result<Vec<u16>> {
    let mut path = std::path::absolute(path)?;
    if let (Some(Ok(folder)), Some(name)) = (path.parent().map(Path::canonicalize), path.file_name()) {
        path = folder.join(name);
    }
    Ok(path.as_os_str().encode_wide().chain([0]).collect())
}

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
