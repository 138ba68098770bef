FROM python:3.11-slim
WORKDIR /app
COPY service.txt service.log
