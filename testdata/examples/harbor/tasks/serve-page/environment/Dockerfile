FROM python:3.11-slim
WORKDIR /srv/site
RUN echo Welcome > index.html
