// OCI images, from files and from a real registry; mirrors; and lock files.

#include <fmt/format.h>

#include "cli/testing/job_fixture.h"
#include "cli/testing/local_server.h"
#include "cli/testing/oci_layout.h"

namespace dsec::cli {
namespace {

using testing::_;
using testing::FieldsAre;
using testing::HasSubstr;

class OciTest : public JobTest {
 protected:
  [[nodiscard]] const Path& here() { return home().folder().path(); }

  // A layer of what `script` leaves in an empty folder. `listed` are tar's arguments.
  Path Layer(const std::string& script, const std::string& listed = ".") {
    const std::string name = "layer" + std::to_string(++layers_);
    HostShell(
        fmt::format("mkdir {0}; cd {0}; {1}; tar --xattrs --xattrs-include='*' -cf ../{0}.tar {2}",
                    name, script, listed),
        here());
    return here() / (name + ".tar");
  }

  void WriteSpec(const std::string& image, const std::string& rest = "") {
    home().folder().Write("env.toml",
                          fmt::format("name = 'e'\n[base]\nimage = '{}'\n{}", image, rest));
  }

  std::string Shell(const std::string& script) {
    const DsecResult outcome = home().Run({"shell", "e", "--", "sh", "-c", script});
    return outcome.out + outcome.err;
  }

  void Publish(const LocalServer& registry, const std::string& name,
               const std::vector<Path>& tars) {
    WriteOciLayout(here() / "draft", tars);
    HostShell(
        fmt::format("skopeo copy -q --dest-tls-verify=false oci:draft docker://{}/{}; rm -r draft",
                    registry.address(), name),
        here());
  }

  int layers_ = 0;
};

TEST_F(OciTest, LayersAndSettingsMeanWhatTheyDoElsewhere) {
  const std::vector<Path> tars = {
      FixtureTar(),
      Layer("mkdir -p app/old app/opaque both private; touch app/gone app/old/a app/opaque/a "
            "both/a; chmod 700 private; chown 7:8 private"),
      Layer(
          R"x(mkdir -p app/opaque both private; touch app/.wh.gone app/.wh.old app/opaque/.wh..wh..opq app/opaque/b .wh.both both/b private/a
               echo same > app/one; ln app/one app/two; chown 33:34 app/one; cp /bin/true app/capable
               python3 -c "import os; os.setxattr('app/capable', 'security.capability', bytes([1, 0, 0, 2, 0, 32] + [0] * 14))")x",
          "app both .wh.both private/a")};
  WriteOciLayout(here() / "my image", tars,
                 R"({"Env": ["GREETING=a=b"], "User": "33", "WorkingDir": "/app"})");
  HostShell(
      "skopeo copy -q 'oci:my image' docker-archive:image.tar:team/app:1; gzip -1k image.tar; "
      "skopeo copy -q --dest-compress-format zstd 'oci:my image' oci-archive:oci.tar:one",
      here());
  for (const char* source : {"docker-archive:image.tar.gz:team/app:1", "oci-archive:oci.tar:one",
                             "oci:my image", "docker-archive:image.tar"}) {
    WriteSpec(source);
    Dsec({"build", "env.toml", "--json"});
    EXPECT_EQ(Shell("echo $GREETING $(id -u) $PWD; find . /both | sort; stat -c '%h %u:%g' two; "
                    "stat -c '%a %u:%g' /private"),
              "a=b 33 /app\n.\n./capable\n./one\n./opaque\n./opaque/b\n./two\n/both\n/both/b\n2 "
              "33:34\n700 7:8\n")
        << source;
  }
  EXPECT_THAT(Shell("tar --xattrs --xattrs-include='*' -c capable"),
              HasSubstr("security.capability"));
  EXPECT_EQ(Dsec({"build", "env.toml", "--json"})["layers"][0]["cached"], true);
}

TEST_F(OciTest, WhiteoutsThatHideNothingDoNotShowAndAnyOwnersFilesCanChange) {
  WriteOciLayout(here() / "odd",
                 {FixtureTar(), Layer("mkdir opaque; touch opaque/a"),
                  Layer("mkdir new opaque; touch new/.wh.a opaque/.wh.a opaque/.wh..wh..opq"),
                  Layer("touch far", "--owner=:100000 --group=:100000 far")});
  WriteSpec("oci:odd");
  Dsec({"build", "env.toml", "--json"});
  EXPECT_EQ(Shell("ls -A /new /opaque; echo changed >> /far; cat /far; stat -c %u /far"),
            "/new:\n\n/opaque:\nchanged\n100000\n");
}

TEST_F(OciTest, AnOpaqueRootHidesAllBeneathAlsoWhenItsLayerIsCached) {
  const Path anew = Layer("mkdir app; touch app/new .wh..wh..opq");
  for (const bool is_cached : {false, true}) {
    const Path old = Layer(fmt::format("mkdir app; touch app/old old {}", is_cached));
    WriteOciLayout(here() / "anew", {old, anew, FixtureTar()});
    WriteSpec("oci:anew");
    EXPECT_EQ(Dsec({"build", "env.toml", "--json"})["layers"][0]["cached"], is_cached);
    EXPECT_EQ(Shell("echo /app/* /old* /.wh*"), "/app/new /old* /.wh*\n");
  }
}

TEST_F(OciTest, ALayoutOfSeveralImagesNeedsATag) {
  for (const std::string tag : {"one", "two"}) {
    WriteOciLayout(here() / "draft", {FixtureTar(), Layer("echo " + tag + " > tag")});
    HostShell("skopeo copy -q oci:draft oci:both:" + tag + "; rm -r draft", here());
  }
  WriteSpec("oci:both");
  EXPECT_THAT(home().Run({"build", "env.toml"}), FieldsAre(2, "", HasSubstr("a tag: one, two")));
  WriteSpec("oci:both:two");
  Dsec({"build", "env.toml", "--json"});
  EXPECT_EQ(Shell("cat /tag"), "two\n");
}

TEST_F(OciTest, AHundredLayersStack) {
  std::vector<Path> tars = {FixtureTar()};
  for (int i = 1; i < 100; ++i) {
    tars.push_back(Layer(fmt::format("mkdir n; echo {0} > n/{0}; echo {0} > top", i)));
  }
  WriteOciLayout(here() / "deep", tars);
  WriteSpec("oci:deep");
  EXPECT_EQ(Dsec({"build", "env.toml", "--json"})["layers"].size(), 100);
  EXPECT_EQ(Shell("set /n/*; echo $# $(cat /top)"), "99 99\n");
}

TEST_F(OciTest, AHostileLayerIsRefused) {
  WriteSpec("oci:bad");
  for (const Path& tar : {Layer("touch a", "-P --transform 's|a|../a|' a"),
                          Layer("ln -s /etc l; touch a", "l --transform 's|^a|l/a|' a")}) {
    WriteOciLayout(here() / "bad", {tar});
    EXPECT_THAT(home().Run({"build", "env.toml"}), FieldsAre(2, "", HasSubstr("the layer")));
  }
}

TEST_F(OciTest, ImagesFromARegistryShareLayersAndStayPinned) {
  if (const auto reason = LocalServer::SkipReason()) GTEST_SKIP() << *reason;
  LocalServer registry = LocalServer::Registry(here() / "registry");
  Publish(registry, "team/app:1", {FixtureTar(), Layer("echo old > version")});
  WriteSpec(registry.address() + "/team/app:1");
  EXPECT_THAT(home().Run({"build", "env.toml", "--locked"}),
              FieldsAre(2, "", HasSubstr("env.lock is stale")));
  const Json first = Dsec({"build", "env.toml", "--json"});

  Publish(registry, "team/app:1", {FixtureTar(), Layer("echo new > version")});
  EXPECT_EQ(Dsec({"build", "env.toml", "--json", "--locked"})["digest"], first["digest"]);
  const size_t log_size = registry.Log().size();
  const Json second = Dsec({"build", "env.toml", "--json", "--update"});
  EXPECT_EQ(Shell("cat /version"), "new\n");
  EXPECT_THAT(second["layers"][0], HasMembers(fmt::format(R"({{"cached": true, "digest": {}}})",
                                                          Dump(first["layers"][0]["digest"]))));
  EXPECT_THAT(registry.Log().substr(log_size),
              testing::Not(HasSubstr(first["layers"][0]["name"].get<std::string>())));
  EXPECT_EQ(
      home()
          .Run({"shell", first["digest"].get<std::string>().substr(7, 12), "--", "cat", "/version"})
          .out,
      "old\n");

  WriteSpec("app:1");
  WriteFile(home().home().root / "config.toml",
            fmt::format("[mirrors]\n'docker.io/library' = '{}/team'", registry.address()));
  EXPECT_THAT(home().Run({"build", "env.toml", "--locked"}),
              FieldsAre(2, "", HasSubstr("does not pin 'docker.io/library/app:1'")));
  EXPECT_EQ(Dsec({"build", "env.toml", "--json"})["digest"], second["digest"]);
  EXPECT_THAT(home().Run({"build", "env.toml", "--set", "base.image=absent"}),
              FieldsAre(2, _, HasSubstr("manifest unknown")));
  registry.Stop();
  EXPECT_EQ(Dsec({"build", "env.toml", "--json", "--locked"})["digest"], second["digest"]);
}

TEST_F(OciTest, AGitBranchIsPinnedUntilItIsUpdated) {
  const std::string commit = "git add .; git -c user.name=a -c user.email=a@b commit -qm more";
  HostShell("git init -qb main repo; cd repo; echo 1 > n; " + commit, here());
  WriteOciLayout(here() / "small", {FixtureTar()});
  WriteSpec("oci:small", "[workspace]\ngit = 'repo'\nrev = 'main'");
  Dsec({"build", "env.toml", "--json"});
  HostShell("cd repo; echo 2 > n; " + commit, here());
  EXPECT_THAT(home().Run({"build", "env.toml", "--locked"}),
              FieldsAre(0, _, HasSubstr("has moved")));
  EXPECT_EQ(Shell("cat n"), "1\n");
  Dsec({"build", "env.toml", "--json", "--update"});
  EXPECT_EQ(Shell("cat n"), "2\n");
  WriteSpec("oci:small");
  EXPECT_THAT(home().Run({"build", "env.toml", "--locked"}),
              FieldsAre(2, _, HasSubstr("no longer uses")));
}

}  // namespace
}  // namespace dsec::cli
