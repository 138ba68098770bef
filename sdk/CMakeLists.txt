dsec_library(dsec_sdk SOURCES client.cc command.cc home.cc runtime.cc transport.cc USES dsec_base)
