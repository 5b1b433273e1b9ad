//! The settings for S3, from the environment and from a profile, in the order of the AWS command line.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use configparser::ini::Ini;
use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};

use crate::error::{Error, InFile, Result};
use crate::storage::secrets::conceal;

/// Ways to credentials that we lack, and that would outrank the profile's own keys.
const BEFORE_KEYS: [&str; 3] = ["role_arn", "sso_session", "sso_start_url"];
/// Those that rank below the keys in the credentials file, and above those in the config file.
const BETWEEN_KEYS: [&str; 2] = ["login_session", "credential_process"];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&value.to_lowercase().as_str())
}

type Section = HashMap<String, String>;

/// One of the two shared files. One that does not exist is empty.
struct SharedFile {
    path: PathBuf,
    sections: HashMap<String, Section>,
}

impl SharedFile {
    fn read(path_variable: &str, usual_name: &str) -> Result<Self> {
        let path = variable(path_variable).unwrap_or_else(|| format!("~/.aws/{usual_name}"));
        let path = match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((below, home)) => home.join(below),
            None => PathBuf::from(path),
        };
        // As AWS's tools do, this passes over a file that cannot be opened.
        let bytes = std::fs::read(&path).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let sections = parse(&text).in_file(path.display())?;
        Ok(Self { path, sections })
    }
}

fn parse(text: &str) -> Result<HashMap<String, Section>> {
    let mut reader = Ini::new_cs();
    reader.set_default_section("");
    // Indented lines are the nested settings of one service, and a secret may hold `#`.
    reader.set_multiline(true);
    reader.set_inline_comment_symbols(Some(&[]));
    let text = text.trim_start_matches('\u{feff}');
    let sections = reader.read(text.into()).map_err(Error::usage)?;

    let setting = |(name, value): (String, Option<String>)| {
        let value = value.filter(|value| !value.is_empty())?;
        Some((name.to_lowercase(), value))
    };
    let section = |(title, settings): (String, HashMap<_, _>)| {
        let title = Vec::from_iter(title.split_whitespace()).join(" ");
        let settings = settings.into_iter().filter_map(setting);
        (title.replace(['"', '\''], ""), settings.collect())
    };
    Ok(sections.into_iter().map(section).collect())
}

struct Profile {
    name: String,
    /// Its section of the credentials file, which outranks that of the config file.
    credentials: Section,
    config: Section,
    /// The section of the config file that it names for the endpoints of single services.
    services: Section,
}

impl Profile {
    /// The default profile may be absent, and is then empty.
    fn read() -> Result<Self> {
        let mut credentials = SharedFile::read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let mut config = SharedFile::read("AWS_CONFIG_FILE", "config")?;
        let chosen = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let name = chosen.clone().unwrap_or_else(|| "default".into());

        let in_credentials = credentials.sections.remove(&name);
        let mut in_config = config.sections.remove(&format!("profile {name}"));
        if name == "default" {
            in_config = in_config.or_else(|| config.sections.remove(&name));
        }
        if chosen.is_some() && in_credentials.is_none() && in_config.is_none() {
            return Err(Error::usage(format!(
                "the AWS profile {name} is in neither {} nor {}; correct AWS_PROFILE, or unset it",
                credentials.path.display(),
                config.path.display()
            )));
        }

        let in_config = in_config.unwrap_or_default();
        let title = in_config.get("services");
        let services = title.and_then(|title| config.sections.remove(&format!("services {title}")));
        Ok(Self {
            name,
            credentials: in_credentials.unwrap_or_default(),
            config: in_config,
            services: services.unwrap_or_default(),
        })
    }

    fn get(&self, setting: &str) -> Option<&str> {
        let value = self.credentials.get(setting).or(self.config.get(setting));
        value.map(String::as_str)
    }

    fn endpoint(&self) -> Result<Option<String>> {
        let ignores = variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
        let ignores = ignores
            .as_deref()
            .or(self.get("ignore_configured_endpoint_urls"));
        if ignores.is_some_and(is_true) {
            return Ok(None);
        }
        let nested = self.services.get("s3").map_or("", String::as_str);
        let mut for_s3 = parse(nested)?.remove("").unwrap_or_default();
        let for_all = self.get("endpoint_url").map(String::from);
        Ok(for_s3.remove("endpoint_url").or(for_all))
    }

    fn refuse_any(&self, settings: &[&str]) -> Result<()> {
        let name = &self.name;
        match settings.iter().find(|setting| self.get(setting).is_some()) {
            None => Ok(()),
            Some(setting) => Err(Error::usage(format!(
                "the AWS profile {name} gets its credentials by {setting}, which is not supported; \
                 put them in the environment: eval \"$(aws configure export-credentials --profile {name} --format env)\""
            ))),
        }
    }

    fn keys_in(&self, section: &Section) -> Result<Option<AwsCredential>> {
        let get = |setting| section.get(setting).cloned();
        match (get("aws_access_key_id"), get("aws_secret_access_key")) {
            (Some(key_id), Some(secret_key)) => Ok(Some(AwsCredential {
                key_id,
                secret_key,
                token: get("aws_session_token").or_else(|| get("aws_security_token")),
            })),
            (None, None) => Ok(None),
            _ => Err(Error::usage(format!(
                "the AWS profile {} has only one of aws_access_key_id and aws_secret_access_key",
                self.name
            ))),
        }
    }

    fn keys(&self) -> Result<Option<AwsCredential>> {
        self.refuse_any(&BEFORE_KEYS)?;
        if let Some(keys) = self.keys_in(&self.credentials)? {
            return Ok(Some(keys));
        }
        self.refuse_any(&BETWEEN_KEYS)?;
        self.keys_in(&self.config)
    }
}

fn has(builder: &AmazonS3Builder, key: Key) -> bool {
    builder.get_config_value(&key).is_some()
}

/// Like the builder's own `from_env`, but a variable that is empty is unset, as it is to AWS's tools.
fn from_environment() -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::new();
    for (name, _) in std::env::vars_os() {
        if let Some(name) = name.to_str().filter(|name| name.starts_with("AWS_"))
            && let Ok(key) = name.to_ascii_lowercase().parse()
            && let Some(value) = variable(name)
        {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

fn with_credentials(builder: AmazonS3Builder, profile: &Profile) -> Result<AmazonS3Builder> {
    let skips_signature = builder.get_config_value(&Key::SkipSignature);
    let is_public = skips_signature.is_some_and(|value| is_true(&value));
    let has_keys = has(&builder, Key::AccessKeyId) || has(&builder, Key::SecretAccessKey);
    let has_identity = has(&builder, Key::WebIdentityTokenFile) && has(&builder, Key::RoleArn);
    // A profile's role outranks the identity of a pod.
    if is_public || has_keys || (has_identity && profile.get("role_arn").is_none()) {
        return Ok(builder);
    }

    let token_file = profile.get("web_identity_token_file");
    if let Some((token_file, role)) = token_file.zip(profile.get("role_arn")) {
        let builder = builder
            .with_config(Key::WebIdentityTokenFile, token_file)
            .with_config(Key::RoleArn, role);
        return Ok(match profile.get("role_session_name") {
            Some(session) => builder.with_config(Key::RoleSessionName, session),
            None => builder,
        });
    }
    if let Some(keys) = profile.keys()? {
        let secrets = [&keys.key_id, &keys.secret_key].into_iter();
        secrets
            .chain(&keys.token)
            .for_each(|secret| conceal(secret));
        return Ok(builder.with_credentials(Arc::new(StaticCredentialProvider::new(keys))));
    }

    // The client falls back to the instance's role, and does not know the variable that forbids it.
    let is_in_task = has(&builder, Key::ContainerCredentialsRelativeUri);
    let is_in_pod = has(&builder, Key::ContainerCredentialsFullUri)
        && has(&builder, Key::ContainerAuthorizationTokenFile);
    let is_forbidden = variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| is_true(&value));
    if is_forbidden && !is_in_task && !is_in_pod {
        return Err(Error::usage(
            "there are no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or AWS_SKIP_SIGNATURE=true for a public bucket",
        ));
    }
    Ok(builder)
}

/// The environment outranks the profile, for the region, the endpoint and the credentials each.
pub(in crate::storage) fn aws_settings() -> Result<AmazonS3Builder> {
    let profile = Profile::read()?;
    let mut builder = from_environment();
    if let Some(region) = profile.get("region") {
        builder = builder.with_config(Key::DefaultRegion, region);
    }
    if !has(&builder, Key::Endpoint)
        && let Some(endpoint) = profile.endpoint()?
    {
        builder = builder.with_endpoint(endpoint);
    }
    with_credentials(builder, &profile)
}
