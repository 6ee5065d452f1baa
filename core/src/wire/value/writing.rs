//! A serializer that writes nothing, and notes the calls.

use core::fmt::Display;

use postcard::{Error, Result};
use serde::{Serialize, Serializer, ser};

use super::{Call, Digest, List};

/// The fields of a struct or a tuple, or with an `End` to come those of a variant.
pub(super) struct Fields<'d>(&'d Digest, Option<Call>);

macro_rules! scalars {
    ($($method:ident($type:ty) $call:ident)*) => {$(
        #[inline]
        fn $method(self, _: $type) -> Result<()> {
            self.note(Call::$call);
            Ok(())
        }
    )*};
}

type Name = &'static str;

impl<'d> Serializer for &'d Digest {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = List<'d>;
    type SerializeMap = List<'d>;
    type SerializeTuple = Fields<'d>;
    type SerializeTupleStruct = Fields<'d>;
    type SerializeTupleVariant = Fields<'d>;
    type SerializeStruct = Fields<'d>;
    type SerializeStructVariant = Fields<'d>;

    scalars! {
        serialize_bool(bool) Bool serialize_char(char) Char serialize_str(&str) Text
        serialize_u8(u8) U8 serialize_u16(u16) U16 serialize_u32(u32) U32
        serialize_u64(u64) U64 serialize_u128(u128) U128
        serialize_i8(i8) I8 serialize_i16(i16) I16 serialize_i32(i32) I32
        serialize_i64(i64) I64 serialize_i128(i128) I128
        serialize_f32(f32) F32 serialize_f64(f64) F64
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn collect_str<T: Display + ?Sized>(self, _: &T) -> Result<()> {
        self.serialize_str("")
    }

    fn serialize_bytes(self, _: &[u8]) -> Result<()> {
        self.list().finish();
        Ok(())
    }

    fn serialize_none(self) -> Result<()> {
        self.serialize_some(&())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        self.enclose(Call::Option, || value.serialize(self))
    }

    #[inline]
    fn serialize_unit(self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: Name) -> Result<()> {
        Ok(())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, _: Name) -> Result<()> {
        self.enclose(Call::Enum, || Ok(()))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Result<()> {
        self.enclose(Call::Enum, || value.serialize(self))
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, _: Name, _: usize) -> Result<Fields<'d>> {
        self.note(Call::Enum);
        Ok(Fields(self, Some(Call::End)))
    }

    fn serialize_struct_variant(self, _: Name, _: u32, _: Name, _: usize) -> Result<Fields<'d>> {
        self.serialize_tuple_variant("", 0, "", 0)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<List<'d>> {
        Ok(self.list())
    }

    fn serialize_map(self, _: Option<usize>) -> Result<List<'d>> {
        Ok(self.list())
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Fields<'d>> {
        Ok(Fields(self, None))
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, len: usize) -> Result<Fields<'d>> {
        self.serialize_tuple(len)
    }

    #[inline]
    fn serialize_struct(self, _: Name, len: usize) -> Result<Fields<'d>> {
        self.serialize_tuple(len)
    }
}

macro_rules! fields {
    ($($trait:ident $method:ident($($name:ty)?))*) => {$(
        impl ser::$trait for Fields<'_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result<()> {
                value.serialize(self.0)
            }

            #[inline]
            fn end(self) -> Result<()> {
                self.1.into_iter().for_each(|end| self.0.note(end));
                Ok(())
            }
        }
    )*};
}

fields! {
    SerializeTuple serialize_element()
    SerializeTupleStruct serialize_field()
    SerializeTupleVariant serialize_field()
    SerializeStruct serialize_field(Name)
    SerializeStructVariant serialize_field(Name)
}

impl ser::SerializeSeq for List<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        value.serialize(self.digest).map(|()| self.end_element())
    }

    #[inline]
    fn end(self) -> Result<()> {
        self.finish();
        Ok(())
    }
}

impl ser::SerializeMap for List<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        key.serialize(self.digest)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        ser::SerializeSeq::serialize_element(self, value)
    }

    fn end(self) -> Result<()> {
        ser::SerializeSeq::end(self)
    }
}
