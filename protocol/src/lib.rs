//! The roostdb wire protocol: commands, replies, IDs and slots.
