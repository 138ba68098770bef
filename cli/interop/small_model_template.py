"""A chat template for the model of small_model.py."""

# The model's own template has no place for tools. This one has, which llama.cpp and verl parse.
TEMPLATE_WITH_TOOLS = """\
{%- if tools %}<|im_start|>system
You can call these tools: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
