//! Metadata, read by type and by name prefix.

use gguf_rs_lib::prelude::{Metadata, MetadataValue};

use crate::error::{Error, Result, ensure};

/// Above any real width, count or length, and low enough that their products cannot overflow.
const MAX_SIZE: usize = 1 << 20;

#[derive(Clone)]
pub struct Keys<'a> {
    metadata: &'a Metadata,
    prefix: String,
}

/// A type that a key can hold.
pub trait Value<'a>: Sized {
    fn name() -> String;
    fn from(value: &'a MetadataValue) -> Option<Self>;
}

macro_rules! values {
    ($($type:ty, $name:literal, $($pattern:pat => $value:expr),+;)*) => {$(
        impl<'a> Value<'a> for $type {
            fn name() -> String {
                $name.into()
            }

            fn from(value: &'a MetadataValue) -> Option<Self> {
                match value {
                    $($pattern => $value,)+
                    _ => None,
                }
            }
        }
    )*};
}

values! {
    u32, "whole number", MetadataValue::U32(n) => Some(*n), MetadataValue::I32(n) => u32::try_from(*n).ok();
    i32, "signed whole number", MetadataValue::I32(n) => Some(*n), MetadataValue::U32(n) => i32::try_from(*n).ok();
    f32, "finite f32", MetadataValue::F32(x) => x.is_finite().then_some(*x);
    bool, "bool", MetadataValue::Bool(flag) => Some(*flag);
    &'a str, "string", MetadataValue::String(text) => Some(text);
}

impl<'a, T: Value<'a>> Value<'a> for Vec<T> {
    fn name() -> String {
        format!("list of {}s", T::name())
    }

    fn from(value: &'a MetadataValue) -> Option<Self> {
        let MetadataValue::Array(list) = value else { return None };
        list.iter().map(T::from).collect()
    }
}

impl<'a> Keys<'a> {
    pub(super) fn new(metadata: &'a Metadata, prefix: &str) -> Self {
        Self { metadata, prefix: format!("{prefix}.") }
    }

    pub fn at(&self, name: &str) -> Self {
        Self::new(self.metadata, &format!("{}{name}", self.prefix))
    }

    pub fn optional<T: Value<'a>>(&self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.metadata.get(&format!("{}{name}", self.prefix)) else { return Ok(None) };
        T::from(value).map(Some).ok_or_else(|| self.invalid(name, &format!("must be a {}", T::name())))
    }

    pub fn get<T: Value<'a>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| self.invalid(name, "is missing"))
    }

    pub fn or<T: Value<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// A width, a count or a length.
    pub fn size(&self, name: &str) -> Result<usize> {
        self.checked_size(name, self.get(name)?)
    }

    pub fn size_or(&self, name: &str, default: usize) -> Result<usize> {
        self.checked_size(name, self.or(name, default as u32)?)
    }

    pub fn sizes<const N: usize>(&self, name: &str) -> Result<[usize; N]> {
        let sizes = self.get::<Vec<u32>>(name)?.into_iter().map(|size| self.checked_size(name, size));
        sizes
            .collect::<Result<Vec<_>>>()?
            .try_into()
            .map_err(|_| self.invalid(name, &format!("must have {N} values")))
    }

    /// A token's id.
    pub fn token(&self, name: &str, vocab_size: usize) -> Result<u32> {
        let id: u32 = self.get(name)?;
        ensure!((id as usize) < vocab_size, Model, "key {}{name} lies outside the vocabulary", self.prefix);
        Ok(id)
    }

    /// Refuses a file that sets the key to anything but what we implement.
    pub fn only<T: Value<'a> + PartialEq + std::fmt::Debug>(&self, name: &str, supported: T) -> Result<()> {
        match self.optional::<T>(name)? {
            Some(found) if found != supported => {
                Err(self.invalid(name, &format!("is {found:?}; only {supported:?} is supported")))
            }
            _ => Ok(()),
        }
    }

    pub fn invalid(&self, name: &str, problem: &str) -> Error {
        Error::Model(format!("key {}{name} {problem}", self.prefix))
    }

    fn checked_size(&self, name: &str, size: u32) -> Result<usize> {
        let size = Some(size as usize).filter(|size| (1..=MAX_SIZE).contains(size));
        size.ok_or_else(|| self.invalid(name, &format!("must be from 1 to {MAX_SIZE}")))
    }
}
