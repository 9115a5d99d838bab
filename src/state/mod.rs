//! What the join and the sampler remember. It is used in memory and committed at each checkpoint, as one, to an
//! embedded store. What has not been used lately lives only there, so a backlog costs disk and little memory.

mod disk;
mod hold;
mod pages;
mod parcel;
mod seen;
mod shelf;

pub use disk::{Changes, Disk, Drawer, encode};
pub use hold::{Held, Hold, Limit, Ticket};
pub use parcel::{Context, Packed, Parcel, Shown};
pub use seen::{Seen, Significance};
pub use shelf::{Key, Shelf, Shelved};
